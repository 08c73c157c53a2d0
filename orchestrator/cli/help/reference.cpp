// The part of cordon(1) that lists the subcommands.
#include "orchestrator/cli/help/help.hpp"
#include "proto/base/text.hpp"

namespace cordon::cli::help {
namespace {

std::string definition(const Parameter& parameter) {
    std::string text = concat("`", trim(concat(join(parameter.flags, ", "), " ", parameter.value)), "`\n: ");
    for (const char letter : parameter.summary) text += letter == '*' ? "\\*" : concat(letter);
    return text + "\n\n";
}

std::string sections(const Command& command) {
    std::string text;
    for (const Command& subcommand : command.subcommands) text += sections(subcommand);
    if (!command.subcommands.empty()) return text;

    const bool takes_policy = std::ranges::any_of(command.options, &Parameter::is_policy);
    text = concat("### `", command.usage, "`\n\n", command.summary, ".",
                  takes_policy ? " It takes the policy options." : "", "\n\n");
    for (const Parameter& operand : command.positionals) text += definition(operand);
    for (const Parameter& option : command.options) {
        if (!option.is_policy && !contains(option.flags, "--help")) text += definition(option);
    }
    return concat(text, "```sh\n", join(examples(command), "\n"), "\n```\n\n");
}

}  // namespace

std::string reference(const Command& cordon) {
    std::string text = concat("## Subcommands\n\n", sections(cordon), "## ", policy_group, "\n\n");
    for (const Parameter& option : std::ranges::find(cordon.subcommands, "run", &Command::name)->options) {
        if (option.is_policy) text += definition(option);
    }
    return text;
}

}  // namespace cordon::cli::help
