// What can come next on a command line.
#include "orchestrator/cli/help/help.hpp"
#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/network/group_table.hpp"
#include "proto/base/text.hpp"

namespace cordon::cli::help {
namespace {

const Parameter* find_option(const Command& command, std::string_view flag) {
    const auto found = std::ranges::find_if(
        command.options, [&](const Parameter& option) { return contains(option.flags, flag); });
    return found == command.options.end() ? nullptr : &*found;
}

std::vector<std::string> choices(const Parameter& parameter) {
    std::vector<std::string> words;
    if (contains(parameter.flags, "--backend")) {
        for (const auto& backend : backend_names) words.emplace_back(backend.name);
    } else if (contains(parameter.flags, "--policy")) {
        const std::string presets = preset_names();
        for (const std::string_view preset : split(presets, ',')) words.emplace_back(trim(preset));
    } else if (contains(parameter.flags, "--allow-host") || contains(parameter.flags, "--deny-host")) {
        for (const HostGroup& group : host_groups()) words.push_back(group.name);
    } else if (parameter.type == ascii_lower(parameter.type)) {
        for (const std::string_view word : split(parameter.type, '|')) words.emplace_back(word);
    }
    return words;
}

std::string complete_value(const Parameter& parameter) {
    const bool names_files = std::ranges::any_of(split(parameter.value, '|'), [](std::string_view kind) {
        return kind == "FILE" || kind == "PATH" || kind == "TARGET";
    });
    std::string answer = names_files ? "files\n" : "words\n";
    for (const std::string& word : choices(parameter)) answer += concat(word, "\t\n");
    return answer;
}

std::string complete_name(const Command& command, bool wants_option) {
    std::string answer = "words\n";
    if (wants_option || command.subcommands.empty()) {
        for (const Parameter& option : command.options) {
            for (const std::string& flag : option.flags) answer += concat(flag, "\t", option.summary, "\n");
        }
    }
    for (const Command& each : command.subcommands) answer += concat(each.name, "\t", each.summary, "\n");
    return answer;
}

// `words` from `at` on are the command's.
std::string complete_from(const Command& command, std::span<const std::string> words, size_t at) {
    const size_t last = words.size() - 1;
    size_t operands = 0;
    for (; at < last; ++at) {
        const std::string& word = words[at];
        const auto subcommand = std::ranges::find(command.subcommands, word, &Command::name);
        if (subcommand != command.subcommands.end()) return complete_from(*subcommand, words, at + 1);
        if (const Parameter* option = find_option(command, word)) {
            if (!option->value.empty() && ++at == last) return complete_value(*option);
        } else if (word == "--" || !word.starts_with('-')) {
            if (command.takes_command) return concat("command ", word == "--" ? at + 1 : at, "\n");
            if (word != "--") ++operands;
        }
    }
    const std::string_view typed = words[last];
    if (const size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string_view::npos) {
        const Parameter* option = find_option(command, typed.substr(0, equals));
        return option == nullptr ? "words\n" : complete_value(*option);
    }
    if (typed.starts_with('-')) return complete_name(command, true);
    if (command.takes_command) return concat("command ", last, "\n");
    if (typed.starts_with('@') && operands > 0 && words[last - 1] == "connect")
        return complete_value({.flags = {"--allow-host"}});
    if (operands < command.positionals.size()) return complete_value(command.positionals[operands]);
    return complete_name(command, false);
}

}  // namespace

std::string complete(const Command& cordon, std::span<const std::string> words) {
    return words.empty() ? complete_name(cordon, false) : complete_from(cordon, words, 0);
}

}  // namespace cordon::cli::help
