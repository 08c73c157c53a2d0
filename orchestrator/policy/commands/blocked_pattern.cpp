#include "orchestrator/policy/commands/blocked_pattern.hpp"

#include <bitset>

#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using shell::Joint;
using shell::Words;

constexpr size_t most_steps = 32;

bool is_option(std::string_view word) {
    return word.size() > 1 && word.starts_with('-');
}

bool is_short_options(std::string_view word) {
    return is_option(word) && word[1] != '-';
}

std::vector<std::string_view> path_names(std::string_view path) {
    std::vector<std::string_view> names;
    for (const std::string_view name : split(path, '/')) {
        if (name == ".." && path.starts_with('/')) {
            if (!names.empty()) names.pop_back();
        } else if (name != ".") {
            names.push_back(name);
        }
    }
    return names;
}

// Equal, or two spellings of one path.
bool is_same_word(std::string_view word, std::string_view wanted) {
    if (word == wanted) return true;
    if (word.empty() || wanted.empty() || word.starts_with('/') != wanted.starts_with('/')) return false;
    return (contains(word, '/') || contains(wanted, '/')) && path_names(word) == path_names(wanted);
}

bool is_same_program(std::string_view word, std::string_view wanted) {
    const std::string_view name = base_name(word);
    wanted = base_name(wanted);
    return name.starts_with(wanted) && (name.size() == wanted.size() || name[wanted.size()] == '.');
}

bool has_option(Words options, std::string_view wanted) {
    if (!is_short_options(wanted)) {
        return std::ranges::any_of(options, [&](std::string_view word) {
            return word.starts_with(wanted) && (word.size() == wanted.size() || word[wanted.size()] == '=');
        });
    }
    // A long run of letters may be a name, such as find's -delete, which other names must not add up to.
    const bool may_be_name = wanted.size() > 4;
    std::bitset<256> given;
    for (const std::string_view word : options) {
        if (!is_short_options(word)) continue;
        if (may_be_name && word.find_first_not_of(wanted) != std::string_view::npos) continue;
        for (const char letter : word) given.set(static_cast<unsigned char>(letter));
    }
    return std::ranges::all_of(wanted,
                               [&](char letter) { return given[static_cast<unsigned char>(letter)]; });
}

// -XPOST or --request=POST.
bool is_option_with_value(std::string_view word, std::string_view option, std::string_view value) {
    if (!is_option(option) || !is_option(word) || !word.ends_with(value)) return false;
    word.remove_suffix(value.size());
    if (is_short_options(option)) return is_short_options(word) && word.back() == option.back();
    return word.ends_with('=') && word.substr(0, word.size() - 1) == option;
}

// Where the subcommand can be at the latest: `git stash push` is not `git push`, but `git -C x push` is.
size_t end_of_subcommand(Words arguments) {
    for (size_t at = 0; at < arguments.size(); ++at) {
        const bool may_be_value = at > 0 && is_option(arguments[at - 1]) && !contains(arguments[at - 1], '=');
        if (!is_option(arguments[at]) && !may_be_value) return at + 1;
    }
    return arguments.size();
}

bool has_arguments(Words arguments, Words wanted) {
    const Words options(arguments.begin(), std::ranges::find(arguments, "--"));
    auto next = arguments.begin();
    for (size_t at = 0; at < wanted.size(); ++at) {
        const std::string_view needed = wanted[at];
        if (needed == "--") continue;
        if (is_option(needed)) {
            if (!has_option(options, needed)) return false;
            continue;
        }
        const auto is_it = [&](std::string_view given) {
            return is_same_word(given, needed) ||
                   (at > 0 && is_option_with_value(given, wanted[at - 1], needed));
        };
        // Operands such as dd's come in any order.
        if (contains(needed, '=')) {
            if (std::ranges::none_of(arguments, is_it)) return false;
            continue;
        }
        const bool is_subcommand = at == 0 && needed.find_first_of("/.~*$") == std::string_view::npos;
        const auto end =
            is_subcommand ? arguments.first(end_of_subcommand(arguments)).end() : arguments.end();
        next = std::find_if(next, end, is_it);
        if (next == end) return false;
        ++next;
    }
    return true;
}

bool matches(const shell::Command& step, const shell::Invocation& invocation) {
    if (step.defines_function != invocation.defines_function) return false;
    for (const shell::Redirection& wanted : step.redirections) {
        const auto is_it = [&](const shell::Redirection& given) {
            return given.writes == wanted.writes && is_same_word(given.target, wanted.target);
        };
        if (std::ranges::none_of(invocation.redirections, is_it)) return false;
    }
    return step.words.empty() || std::ranges::any_of(invocation.layers, [&](Words words) {
               return is_same_program(words.front(), step.words.front()) &&
                      has_arguments(words.subspan(1), Words(step.words).subspan(1));
           });
}

}  // namespace

Result<BlockedPattern> BlockedPattern::parse(std::string_view text) {
    BlockedPattern pattern;
    std::vector<shell::Command>& steps = pattern.steps_;
    const bool is_whole = shell::read_script(text, 0, [&](const shell::Command& command) {
        if (steps.size() <= most_steps) steps.push_back(command);
    });
    if (!is_whole) return error("has an unfinished quote, bracket, pipe or redirection");
    if (steps.empty()) return error(trim(text).empty() ? "is empty" : "names no command");
    if (steps.size() > most_steps) return error("has more than ", most_steps, " commands");
    for (const shell::Command& step : steps) {
        if (step.depth > 0) return error("holds a substitution; block the command inside it instead");
        if (!step.words.empty() && base_name(step.words.front()).empty()) return error("names no program");
    }
    return pattern;
}

bool BlockedPattern::advance(const shell::Invocation& invocation) {
    uint32_t& progress = progress_[invocation.depth];
    const uint32_t before = invocation.joint == Joint::first ? 0 : progress;
    const bool is_piped = invocation.joint == Joint::pipe;
    progress = matches(steps_.front(), invocation) ? 1 : 0;
    for (size_t at = 1; at < steps_.size(); ++at) {
        const uint32_t previous = 1U << (at - 1);
        if ((before & previous) == 0 || is_piped != (steps_[at].joint == Joint::pipe)) continue;
        if (matches(steps_[at], invocation)) progress |= 1U << at;
        // `curl | tee log | sh` is still `curl | sh`.
        if (is_piped) progress |= previous;
    }
    return (progress >> (steps_.size() - 1)) != 0;
}

}  // namespace cordon
