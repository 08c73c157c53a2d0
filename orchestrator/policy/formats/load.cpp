#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/formats/imported.hpp"
#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/formats/toml.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "policies/data.hpp"
#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t file_limit = size_t{1} << 20U;
constexpr size_t extends_limit = 16;

constexpr std::array<Named<std::string_view>, 7> presets{{
    {"development", embedded::development_json},
    {"read-only", embedded::read_only_json},
    {"minimal", embedded::minimal_json},
    {"trusted", embedded::trusted_json},
    {"container", embedded::container_json},
    {"wasm", embedded::wasm_json},
    {"hardened", embedded::hardened_json},
}};

constexpr std::string_view preset_label = "preset ";

struct Source {
    std::string label;  // for messages
    std::string path;   // empty for a preset
    Json root;
    bool is_toml = false;
    bool is_preset = false;
};

enum class Dialect : uint8_t { unknown, srt, claude, clawdius };

std::string preset_hint(const std::string& name) {
    if (name.find_first_of("./") != std::string::npos) return {};
    return concat("; the presets are ", preset_names());
}

// `wanted_by` is the place of the `extends` that names it, if any.
Source read_source(const std::string& name, std::string_view folder, bool may_be_preset,
                   const std::string& wanted_by, const UserContext& caller, PolicyFiles& files) {
    const auto* preset = std::ranges::find(presets, name, &Named<std::string_view>::name);
    if (may_be_preset && preset != presets.end()) {
        const std::string label = concat(preset_label, name);
        return {.label = label, .root = or_throw(parse_json(preset->value, label)), .is_preset = true};
    }
    const bool in_home = name.starts_with("~/") && !caller.home.empty();
    const std::string path = in_home ? join_path(caller.home, name.substr(2)) : join_path(folder, name);
    // So that no file's rules look like a preset's.
    const std::string label = printable(name.starts_with(preset_label) ? path : name);
    if (!files.contains(path)) {
        if (caller.holds_token) {
            throw Failure("cordond reads no file for a token's holder; send the policy itself in place of ",
                          quote(name), may_be_preset ? preset_hint(name) : "");
        }
        const Fd file(
            ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | (caller.reads_pipes ? 0 : O_NONBLOCK)));
        if (!file) {
            const Error cause =
                os_error(wanted_by, wanted_by.empty() ? "" : ": ", "cannot open ", quote(name));
            throw_if_shortage(cause);
            throw Failure(cause.message, may_be_preset ? preset_hint(name) : "");
        }
        struct stat status{};
        if (!caller.reads_pipes && (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))) {
            throw Failure(label, " is not a regular file");
        }
        Result<std::string> text = read_all(file.get(), file_limit);
        if (!text) throw Failure(label, " ", text.failure().message);
        files[path] = std::move(*text);
    }
    const bool is_toml = looks_like_toml(files[path]);
    return {label, path, or_throw(is_toml ? parse_toml(files[path], label) : parse_json(files[path], label)),
            is_toml};
}

Dialect dialect_of(const Source& source) {
    if (source.is_toml) return Dialect::clawdius;
    if (looks_like_claude(source.root, source.path)) return Dialect::claude;
    return looks_like_srt(source.root) ? Dialect::srt : Dialect::unknown;
}

void note_file(const Source& source, PolicySpec& spec) {
    if (source.path.empty()) return;
    spec.files.push_back(source.path);
    const Json* sandbox = source.root.find("sandbox");
    const Json* network = (sandbox != nullptr ? *sandbox : source.root).find("network");
    const Json* parent = network != nullptr ? network->find("parentProxy") : nullptr;
    const auto has_login = [](const Json& url) {
        return contains(url.text, '@') || url.find("base64") != nullptr;
    };
    if (parent != nullptr && std::ranges::any_of(parent->items, has_login)) {
        spec.secret_files.push_back(source.path);
    }
}

// A preset extends only presets, so all the rules so far are from those.
void mark_as_presets(PolicySpec& spec) {
    for (std::vector<WrittenRule>* rules : {&spec.allow, &spec.deny, &spec.devices, &spec.sockets}) {
        for (WrittenRule& rule : *rules) {
            if (rule.origin.is(Origin::file))
                rule.origin = {Origin::preset, rule.origin.label().substr(preset_label.size())};
        }
    }
}

void apply_native(Source source, const UserContext& caller, PolicyFiles& files, PolicySpec& spec) {
    if (source.is_toml) throw Failure(source.label, ":1: is not a JSON object");
    note_file(source, spec);
    Document document(std::move(source.root), source.label);
    const Field root = document.root();
    if (const Field extends = root["extends"]) {
        const std::string name = extends.text();
        if (spec.files.size() > extends_limit) {
            extends.reject(concat("goes in a circle, or deeper than ", extends_limit, " files"));
        }
        or_throw(document.status());
        const bool is_piped = is_within(source.path, "/dev") || is_within(source.path, "/proc");
        const std::string_view folder =
            source.path.empty() || is_piped ? caller.workspace : parent_of(source.path);
        apply_native(read_source(name, folder, true, extends.place(), caller, files), caller, files, spec);
    }
    read_native(root, source.path, spec);
    if (source.is_preset) mark_as_presets(spec);
    or_throw(document.status());
}

// Both tools give a command a $TMPDIR, and their users' rules name it.
void provide_temporary_folder(const UserContext& caller, PolicySpec& spec) {
    if (caller.variable("TMPDIR")) return;
    spec.environment.set.emplace("TMPDIR", "/tmp");
    std::erase_if(spec.allow, [](const WrittenRule& rule) {
        return !rule.literal && (rule.path.starts_with("$TMPDIR") || rule.path.starts_with("${TMPDIR}"));
    });
}

PolicySpec load_settings(Source source, Dialect dialect, const UserContext& caller, PolicyFiles& files) {
    if (dialect == Dialect::clawdius) {
        PolicySpec spec = load_policy("development", Format::native, caller, files);
        spec.on_protected = OnProtected::refuse;
        note_file(source, spec);
        Document document(std::move(source.root), source.label);
        read_clawdius(document.root(), spec);
        or_throw(document.status());
        return spec;
    }
    PolicySpec spec = srt_defaults();
    note_file(source, spec);
    const bool is_claudes = dialect == Dialect::claude;
    const bool is_projects = is_projects_file(source.path, caller);
    ImportedSettings(source.root, source.label, spec.notices).simplify();
    const auto sandbox = std::ranges::find(source.root.items, "sandbox", &Json::key);
    if (!is_claudes || sandbox != source.root.items.end()) {
        ImportedSettings imported(is_claudes ? *sandbox : source.root, source.label, spec.notices);
        if (is_claudes) imported.tidy_as_claude_code();
        if (is_projects) imported.limit_as_projects(is_claudes);
    }
    Document document(std::move(source.root), source.label);
    if (is_claudes) {
        read_claude(document.root(), source.path, caller, spec);
    } else {
        read_srt(document.root(), spec);
    }
    or_throw(document.status());
    if (is_projects && spec.network.reads_requests()) {
        throw Failure(
            source.label,
            ": rules for requests need TLS to be opened, which a project's settings may not ask for; ",
            "move the file out of the project");
    }
    for (WrittenRule& rule : spec.allow) rule.may_name_device = !is_projects;
    provide_temporary_folder(caller, spec);
    return spec;
}

}  // namespace

bool is_preset(std::string_view name) {
    return std::ranges::count(presets, name, &Named<std::string_view>::name) > 0;
}

std::string preset_names() {
    std::vector<std::string_view> names;
    std::ranges::transform(presets, std::back_inserter(names), &Named<std::string_view>::name);
    return join(names, ", ");
}

PolicySpec load_policy(Json document, const std::string& label, const UserContext& caller) {
    PolicySpec spec;
    PolicyFiles files;
    apply_native({label, "", std::move(document)}, caller, files, spec);
    return spec;
}

PolicySpec load_policy(const std::string& name, Format format, const UserContext& caller,
                       PolicyFiles& files) {
    Source source = read_source(name, caller.workspace, format != Format::settings, "", caller, files);
    const Dialect dialect = dialect_of(source);
    if (format == Format::settings || (format == Format::by_content && dialect != Dialect::unknown)) {
        return load_settings(std::move(source), dialect, caller, files);
    }
    PolicySpec spec;
    try {
        apply_native(std::move(source), caller, files, spec);
    } catch (const Failure& failure) {
        if (dialect == Dialect::unknown) throw;
        throw Failure(failure.what(), " (for another tool's settings, use --settings)");
    }
    return spec;
}

}  // namespace cordon
