#include "orchestrator/policy/commands/shell/wrappers.hpp"

#include <array>

#include "proto/base/text.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::shell {
namespace {

using namespace std::string_view_literals;

constexpr std::array shells{"sh"sv, "bash"sv, "dash"sv, "zsh"sv, "ash"sv, "ksh"sv};

// A longer eval is taken as a wrapper, since each level of `eval eval …` would hold a copy of every word.
constexpr size_t most_evaluated_words = 1024;

struct Wrapper {
    std::string_view name;
    std::string_view valued;  // short options that take a value
    size_t operands = 0;      // before the command
    std::string_view idle;    // short options with which nothing is run
};

constexpr std::array<Wrapper, 19> wrappers{{
    {"builtin"},
    {"busybox"},
    {"chroot", "", 1},
    {"chrt", "DPT", 1, "p"},
    {"command", "", 0, "vV"},
    {"doas", "Cu"},
    {"env", "CSu"},
    {"exec", "a"},
    {"flock", "Ew", 1},
    {"ionice", "cn", 0, "p"},
    {"nice", "n"},
    {"nohup"},
    {"setsid"},
    {"stdbuf", "eio"},
    {"sudo", "CDgpRrTtUu", 0, "el"},
    {"taskset", "", 1, "p"},
    {"time", "fo"},
    {"timeout", "ks", 1},
    {"xargs", "adEILnPs"},
}};

// No two wrappers disagree about these.
constexpr std::array valued_long_options{"--adjustment"sv, "--arg-file"sv,   "--chdir"sv,    "--class"sv,
                                         "--delimiter"sv,  "--format"sv,     "--group"sv,    "--output"sv,
                                         "--signal"sv,     "--kill-after"sv, "--max-args"sv, "--max-procs"sv,
                                         "--unset"sv,      "--user"sv,       "--timeout"sv};

std::string_view program_of(Words words) {
    return words.empty() ? ""sv : base_name(words.front());
}

const Wrapper* find_wrapper(Words words) {
    const auto* found = std::ranges::find(wrappers, program_of(words), &Wrapper::name);
    return found != wrappers.end() ? found : nullptr;
}

// Empty if it wraps nothing.
Words wrapped_command(Words words) {
    if (words.size() > most_evaluated_words && words.front() == "eval") return words.subspan(1);
    const Wrapper* wrapper = find_wrapper(words);
    if (wrapper == nullptr) return {};
    size_t at = 1;
    while (at < words.size() && words[at].starts_with('-')) {
        const std::string_view option = words[at++];
        if (option == "--") break;
        if (option.starts_with("--")) {
            if (contains(valued_long_options, option)) ++at;
            continue;
        }
        const size_t valued = option.find_first_of(wrapper->valued);
        if (option.find_first_of(wrapper->idle) < valued) return {};
        if (valued == option.size() - 1) ++at;
    }
    at += wrapper->operands;
    // `time` is also a keyword, which a group may follow.
    while (at < words.size() && (is_assignment(words[at]) || words[at] == "{" || words[at] == "!")) ++at;
    return words.subspan(std::min(at, words.size()));
}

void descend(Invocation& invocation, Words words, const std::function<void(const Invocation&)>& visit) {
    invocation.layers.clear();
    for (; !words.empty() && invocation.layers.size() <= deepest; words = wrapped_command(words)) {
        invocation.layers.push_back(words);
    }
    visit(invocation);
    if (invocation.layers.empty()) return;

    const Words last = invocation.layers.back();
    const bool is_eval = last.front() == "eval" && last.size() <= most_evaluated_words;
    const std::string evaluated = is_eval ? join(last.subspan(1), " ") : "";
    const std::string_view script = shell_string(last).value_or(evaluated);
    if (script.empty()) return;
    Invocation inner;
    read_script(script, invocation.depth + 1, [&](const Command& command) {
        inner = {std::move(inner.layers), command.redirections, command.defines_function, command.joint,
                 command.depth};
        descend(inner, command.words, visit);
    });
}

}  // namespace

std::optional<std::string_view> shell_string(Words words) {
    if (!contains(shells, program_of(words))) return std::nullopt;
    bool has_string = false;
    size_t at = 1;
    while (at < words.size() && (words[at].starts_with('-') || words[at].starts_with('+'))) {
        const std::string_view option = words[at++];
        if (option == "--" || option == "-") break;
        if (option.starts_with("--")) {
            if (option == "--rcfile" || option == "--init-file") ++at;
            continue;
        }
        has_string = has_string || contains(option, 'c');
        if (contains(option, 'o') || contains(option, 'O')) ++at;
    }
    if (!has_string || at >= words.size()) return std::nullopt;
    return words[at];
}

bool is_wrapper(Words words) {
    return find_wrapper(words) != nullptr || program_of(words) == "eval" || shell_string(words);
}

void for_each_invocation(Words argv, const std::function<void(const Invocation&)>& visit) {
    Invocation outermost;
    descend(outermost, argv, visit);
}

}  // namespace cordon::shell
