// What cordon says about its own command line. All of it comes from the parser, so none can drift from it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}

namespace cordon::cli::help {

// The heading of the options that several subcommands share.
inline constexpr const char* policy_group = "Policy options";

struct Parameter {
    std::vector<std::string> flags;  // none for a positional one
    std::string value;               // as --help shows it, such as FILE; empty for a switch
    std::string summary;
    std::string type;  // one|other, if it takes only certain words
    bool is_policy = false;
};

struct Command {
    std::string name;
    std::string path;  // "cordon tool sign"
    std::string summary;
    std::string usage;
    bool takes_command = false;
    std::vector<Parameter> options;
    std::vector<Parameter> positionals;
    std::vector<Command> subcommands;
};

// Subcommands that are added later inherit it.
void install_formatter(CLI::App& app);
Command describe(const CLI::App& app);

// Lines of shell. A command with subcommands and no examples of its own shows the first of each.
std::vector<std::string_view> examples(const Command& command);

// For packaging/completions. `words` follow "cordon", and the last is being typed. The first line is `words`,
// `files` (as well as words), or `command N` if another command starts at words[N]. Then WORD<tab>SUMMARY
// lines.
std::string complete(const Command& cordon, std::span<const std::string> words);

// Every subcommand and option as Markdown, for the man page.
std::string reference(const Command& cordon);

}  // namespace cordon::cli::help
