#include "orchestrator/policy/network/npm_registry.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/tool_settings/syntax.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/random.hpp"
#include "orchestrator/support/spawn.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr std::chrono::seconds patience(15);
constexpr size_t longest_answer = 4096;
constexpr const char* cache_name = "npm-registry.json";
constexpr int cache_version = 1;
// A shell and the daemon have variables of their own, and so do shells with another Node.
constexpr size_t most_cached = 8;

// In lower case. The last ones are for version managers, whose npm is a shim.
constexpr std::array variables_for_npm{"npm_config_registry",
                                       "npm_config_userconfig",
                                       "npm_config_globalconfig",
                                       "npm_config_prefix",
                                       "prefix",
                                       "xdg_*_home",
                                       "volta_home",
                                       "asdf_*",
                                       "mise_*_dir",
                                       "nodenv_*"};

// All that decides npm's answer.
struct Question {
    std::string npm;
    Environment environment;
    std::vector<std::string> files;
};

bool is_program(const std::string& path) {
    return ::access(path.c_str(), X_OK) == 0 && locate(path).kind == FileKind::file;
}

std::vector<std::string> trusted_folders(const UserContext& user, const SuspectPlaces& suspect) {
    std::vector<std::string> folders = user.search_path();
    std::erase_if(folders, [&](const std::string& folder) {
        return contains(split(folder, '/'), "node_modules") || suspect.hold(folder) ||
               suspect.hold(join_path(folder, "npm")) || suspect.hold(join_path(folder, "node"));
    });
    return folders;
}

std::string program_among(const std::vector<std::string>& folders, std::string_view name) {
    for (const std::string& folder : folders) {
        if (std::string path = join_path(folder, name); is_program(path)) return path;
    }
    return {};
}

std::string in_home(std::string_view path, const UserContext& user) {
    return path.starts_with("~/") ? join_path(user.home, path.substr(2)) : join_path("/", path);
}

// A settings file may take a value from any variable, as in ${NAME}, and name another file.
void follow_settings(const std::string& file, const UserContext& user, Question& question) {
    const std::string text = read_small_file(file).value_or("");
    for (const auto& [name, value] : user.environment) {
        const bool is_named = text.find(concat("${", name, "}")) != std::string::npos ||
                              text.find(concat("${", name, "?}")) != std::string::npos;
        if (is_named) question.environment.emplace(name, value);
    }
    const Json settings = tool_settings::parse(tool_settings::Syntax::npmrc, text).or_empty();
    for (const Json& setting : settings.items) {
        const std::string path = in_home(replace_all(setting.text, "${HOME}", "~"), user);
        if (setting.key == "globalconfig") question.files.push_back(path);
        if (setting.key == "prefix") question.files.push_back(join_path(path, "etc/npmrc"));
    }
}

// Returns the user's own settings file.
std::string pass_variables(const UserContext& user, const SuspectPlaces& suspect, Question& question) {
    std::string own_file = join_path(user.home, ".npmrc");
    for (const auto& [name, value] : user.environment) {
        const std::string lower = ascii_lower(name);
        const auto matches = [&](const char* pattern) { return name_matches(pattern, lower); };
        if (value.empty() || std::ranges::none_of(variables_for_npm, matches)) continue;
        const std::string path = in_home(value, user);
        if (lower == "npm_config_userconfig") {
            own_file = path;
        } else if (lower == "npm_config_registry" || !suspect.hold(path)) {
            question.environment[name] = value;
            if (lower == "npm_config_globalconfig") question.files.push_back(path);
            if (lower.ends_with("prefix")) question.files.push_back(join_path(path, "etc/npmrc"));
        }
    }
    return suspect.hold(own_file) ? "/dev/null" : own_file;
}

Result<Question> question_for(const UserContext& user, const SuspectPlaces& suspect) {
    const std::vector<std::string> folders = trusted_folders(user, suspect);
    Question question{program_among(folders, "npm")};
    if (question.npm.empty())
        return error("there is no npm on PATH, outside the folders that commands can write");
    const std::string own_file = pass_variables(user, suspect, question);
    question.environment.insert({{"HOME", user.home},
                                 {"PATH", join(folders, ":")},
                                 {"npm_config_userconfig", own_file},
                                 {"npm_config_logs_dir", "/dev/null"},
                                 {"npm_config_update_notifier", "false"}});

    const std::string script = locate(question.npm).path;
    const std::string_view package = parent_of(parent_of(script));
    question.files.insert(question.files.end(), {script, join_path(package, "package.json"),
                                                 join_path(package, "npmrc"), "/etc/npmrc", "/.npmrc"});
    if (const std::string node = program_among(folders, "node"); !node.empty()) {
        const std::string real = locate(node).path;
        question.files.insert(question.files.end(),
                              {real, join_path(parent_of(parent_of(real)), "etc/npmrc")});
    }
    if (own_file != "/dev/null") question.files.push_back(own_file);
    for (const std::string& file : std::vector(question.files)) {
        if (file == own_file || file.ends_with("npmrc")) follow_settings(file, user, question);
    }
    for (const std::string& file : question.files) {
        if (exists(file) && suspect.hold(file))
            return error("npm would read ", quote(file), ", which a command could have written");
    }
    return question;
}

std::string digest_of(const Question& question) {
    Json facts = Json::list(entries_of(question.environment));
    for (const std::string& file : question.files) {
        struct stat status{};
        const bool is_there = ::stat(file.c_str(), &status) == 0;
        // A time in seconds would miss a quick edit, so what is small counts by its content too.
        const bool is_small = is_there && status.st_size < 65'536;
        facts.add(Json::bytes(concat(file, " ", status.st_ino, " ", status.st_size, " ", status.st_mtime, " ",
                                     is_small ? read_small_file(file).value_or("") : "")));
    }
    return sha256_hex(to_text(facts));
}

Result<std::string> read_in_time(int output) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    std::string text;
    while (text.size() < longest_answer) {
        const auto left =
            std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
        if (left.count() <= 0) return error("npm did not answer within ", patience.count(), " s");
        pollfd waiting{output, POLLIN, 0};
        if (::poll(&waiting, 1, static_cast<int>(left.count())) <= 0) continue;
        std::array<char, 512> piece{};
        const ssize_t count = ::read(output, piece.data(), piece.size());
        if (count < 0) return os_error("cannot read npm's answer");
        if (count == 0) break;
        text.append(piece.data(), static_cast<size_t>(count));
    }
    return text;
}

// It starts in /, so it finds no project's settings.
Result<std::string> ask(const Question& question) {
    Pipe output = TRY(make_pipe());
    const Fd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const pid_t pid =
        TRY(spawn_apart({question.npm, "config", "get", "registry"}, entries_of(question.environment),
                        std::array{nothing.get(), output.writer.get(), nothing.get()}));
    output.writer.reset();
    const Result<std::string> text = read_in_time(output.reader.get());
    ::kill(-pid, SIGKILL);
    while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
    if (!text) return text.failure();

    const std::string_view answer = trim(*text);
    const std::vector<tool_settings::Url> urls = tool_settings::urls_in(answer);
    if (urls.size() != 1 || urls.front().is_ambiguous || !answer.starts_with("http") ||
        contains(answer, '\n'))
        return error("`npm config get registry` did not print a URL");
    return concat(urls.front().scheme, "://", urls.front().authority);
}

// The answers by their questions' digests, newest last. Nothing if a later release has written the file.
std::optional<Json> read_cache(const std::string& folder) {
    const Json cache =
        parse_json(read_located_file(join_path(folder, cache_name)).value_or(""), cache_name).or_empty();
    const Json* version = cache.find("version");
    if (version != nullptr && version->text != concat(cache_version)) return std::nullopt;
    const Json* answers = cache.find("answers");
    return version != nullptr && answers != nullptr && answers->kind == Json::Kind::object ? *answers
                                                                                           : Json::object();
}

// If this fails, npm is asked again next time.
void write_cache(const std::string& path, Json answers) {
    if (answers.items.size() > most_cached) answers.items.erase(answers.items.begin());
    const std::string text = to_text(
        Json::object().set("version", Json::integer(cache_version)).set("answers", std::move(answers)));
    const Fd folder = make_folders(path).or_empty();
    const std::string draft = concat(cache_name, ".", random_hex(4));
    const Fd file(::openat(folder.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return;
    if (!write_all(file.get(), text) ||
        ::renameat(folder.get(), draft.c_str(), folder.get(), cache_name) != 0)
        ::unlinkat(folder.get(), draft.c_str(), 0);
}

}  // namespace

Result<std::string> npm_registry(const UserContext& user, const SuspectPlaces& suspect) {
    if (user.home.empty()) return error("HOME is not set");
    const Question question = TRY(question_for(user, suspect));
    const std::string digest = digest_of(question);
    const std::string folder = locate(join_path(user.state_home(), "cordon")).path;
    std::optional<Json> answers = read_cache(folder);
    if (const Json* known = answers ? answers->find(digest) : nullptr) return known->text;
    std::string registry = TRY(ask(question));
    if (answers) write_cache(folder, std::move(*answers).set(digest, Json::bytes(registry)));
    return registry;
}

}  // namespace cordon
