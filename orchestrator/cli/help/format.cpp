// The text of --help, and the parser as plain data.
#include <CLI/CLI.hpp>

#include "orchestrator/cli/help/help.hpp"
#include "proto/base/text.hpp"

namespace cordon::cli::help {
namespace {

constexpr std::string_view about_run = R"(
Options end at the first word that is not one, or at --.
Exit status: the command's own; 128+n for signal n; 124 timeout; 125 cordon failed and
nothing ran; 126 blocked or not executable; 127 not found.
)";

std::string path_of(const CLI::App& app) {
    const CLI::App* parent = app.get_parent();
    return parent == nullptr ? app.get_name() : concat(path_of(*parent), " ", app.get_name());
}

Parameter describe(const CLI::Option& option) {
    Parameter parameter{.summary = option.get_description(),
                        .type = option.get_type_name(),
                        .is_policy = option.get_group() == policy_group};
    for (const std::string& name : option.get_snames()) parameter.flags.push_back(concat("-", name));
    for (const std::string& name : option.get_lnames()) parameter.flags.push_back(concat("--", name));
    if (option.get_positional()) {
        parameter.value = option.get_name();
    } else if (option.get_items_expected_min() > 0) {
        parameter.value = option.get_type_name();
    }
    return parameter;
}

class Formatter : public CLI::Formatter {
public:
    std::string make_usage(const CLI::App* app, std::string /*name*/) const override {
        return concat("Usage: ", help::describe(*app).usage, "\n");
    }

    // Without the list of all that it excludes.
    std::string make_option_opts(const CLI::Option* option) const override {
        return option->get_positional() ? "" : concat(" ", describe(*option).value);
    }

    // Not as a footer, which later releases of CLI11 fill like prose.
    std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override {
        const Command command = help::describe(*app);
        return concat(trim(CLI::Formatter::make_help(app, std::move(name), mode)), "\n\nExamples:\n  ",
                      join(examples(command), "\n  "), "\n", command.path == "cordon run" ? about_run : "");
    }
};

}  // namespace

void install_formatter(CLI::App& app) {
    app.formatter(std::make_shared<Formatter>());
}

Command describe(const CLI::App& app) {
    Command command{.name = app.get_name(),
                    .path = path_of(app),
                    .summary = app.get_description(),
                    .takes_command = app.get_option_no_throw("-c") != nullptr};
    std::string operands;
    for (const CLI::Option* option : app.get_options()) {
        (option->get_positional() ? command.positionals : command.options).push_back(describe(*option));
        if (!option->get_positional()) continue;
        operands +=
            option->get_required() ? concat(" ", option->get_name()) : concat(" [", option->get_name(), "]");
    }
    for (const CLI::App* subcommand : app.get_subcommands({})) {
        command.subcommands.push_back(describe(*subcommand));
    }
    if (command.takes_command) operands += " [--] COMMAND [ARG...]";
    // Each has --help.
    const std::string_view options = command.options.size() > 1 ? " [OPTION...]" : "";
    command.usage = concat(command.path, command.subcommands.empty() ? options : " SUBCOMMAND ...", operands);
    return command;
}

}  // namespace cordon::cli::help
