#include "orchestrator/cli/options.hpp"

#include <CLI/CLI.hpp>

#include "orchestrator/policy/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr const char* run_examples = R"(
Options end at the first word that is not one, or at --.

Examples:
  cordon run -- make test
  cordon run --allow-host pypi.org --allow-host '*.pythonhosted.org' -- pip install rich
  cordon run --policy read-only -c 'grep -r TODO . | wc -l'
  cordon run --allow-write ../out --deny-read '**/.env' --timeout 5m -- npm run build

Exit status: the command's own; 128+n for signal n; 124 timeout; 125 cordon failed and
nothing ran; 126 not executable; 127 not found.)";

// One value each time, taken as it stands: CLI11 would read `[a,b]` as a list.
void add_repeatable(CLI::App& app, const std::string& name, const std::string& type,
                    std::vector<std::string>& values, const std::string& help) {
    app.add_option(
           name,
           [&values](const CLI::results_t& given) {
               values = given;
               return true;
           },
           help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

CLI::Option* add_source(CLI::App& app, const std::string& name, Format format, PolicyOptions& options,
                        const std::string& help) {
    return app.add_option_function<std::string>(
        name,
        [&options, format](const std::string& source) {
            if (source.empty()) throw CLI::ValidationError("a policy's name cannot be empty");
            options.source = source;
            options.format = format;
        },
        help);
}

void add_policy_options(CLI::App& app, PolicyOptions& options) {
    CLI::Option* policy = add_source(app, "--policy", Format::native, options,
                                     "development (default), read-only, minimal, or a file");
    add_source(app, "--settings", Format::settings, options, "A sandbox-runtime settings file")
        ->type_name("FILE")
        ->excludes(policy);
    policy->type_name("NAME|FILE");
    add_repeatable(app, "--allow-read", "PATH", options.allow_read, "Let the command read and run this");
    add_repeatable(app, "--allow-write", "PATH", options.allow_write, "Let the command change this");
    add_repeatable(app, "--deny-read", "PATH|GLOB", options.deny_read, "Hide this");
    add_repeatable(app, "--deny-write", "PATH|GLOB", options.deny_write, "Keep this read-only");
    add_repeatable(app, "--allow-host", "HOST[:PORT]", options.hosts,
                   "Let the command reach this name, *.suffix, address or range");
    add_repeatable(app, "--publish", "PORT", options.published,
                   "Show a server inside on this machine's loopback");
    add_repeatable(app, "--env", "NAME[=VALUE]", options.variables, "Pass a variable on, or set it");
    app.add_option("--timeout", options.timeout, "End the run after this long: 500ms, 30s, 5m, 1h")
        ->type_name("TIME");
    app.add_option("--backend", options.backend, "Require this backend")->type_name("NAME");
    app.add_option_function<int>(
           "--landlock-abi", [&options](const int& abi) { options.landlock_abi = abi; },
           "Act as on a kernel with at most this Landlock ABI")
        ->check(CLI::Range(0, highest_landlock_abi))
        ->type_name("N");
}

const CLI::App& add_log(CLI::App& app, LogOptions& options) {
    CLI::App& log_app = *app.add_subcommand("log", "Show what has run, oldest first");
    log_app.add_option("-n", options.count, "Only the last N records")
        ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
        ->type_name("N");
    log_app.add_flag("--json", options.as_json, "Print each record in full, as a line of JSON");
    return log_app;
}

const CLI::App& add_service(CLI::App& app, ServiceOptions& options) {
    CLI::App& service_app = *app.add_subcommand("service", "Set cordond up as a systemd user service");
    service_app.require_subcommand(1);
    service_app.add_subcommand("install", "Write and enable the units; a running daemon is restarted")
        ->callback([&options] { options.install = true; });
    service_app.add_subcommand("uninstall", "Stop the daemon and remove the units");
    return service_app;
}

// Takes the command off the end, so that CLI11 never sees, and cannot reinterpret, a word of it.
std::vector<std::string> take_command(const CLI::App& app, std::vector<std::string>& words,
                                      size_t first_option) {
    size_t at = first_option;
    while (at < words.size() && words[at].starts_with('-') && words[at] != "--" && words[at] != "-") {
        const CLI::Option* option = app.get_option_no_throw(words[at]);
        at += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
    }
    if (at >= words.size()) return {};
    std::vector<std::string> command(words.begin() + static_cast<ptrdiff_t>(words[at] == "--" ? at + 1 : at),
                                     words.end());
    words.resize(at);
    return command;
}

// False if help or the version was printed instead.
bool parse(CLI::App& app, const std::vector<std::string>& words) {
    try {
        app.parse(std::vector(words.rbegin(), words.rend() - 1));
        return true;
    } catch (const CLI::Success& request) {
        app.exit(request);
        return false;
    } catch (const CLI::ParseError& mistake) {
        throw Failure(mistake.what(), "; see ",
                      join(std::span(words).first(words.size() > 1 && words[1] == "run" ? 2 : 1), " "),
                      " --help");
    }
}

void settle_command(RunOptions& run, const CLI::Option& shell_option, const std::string& script) {
    if (shell_option.count() > 0) {
        if (!run.argv.empty()) {
            throw Failure("-c takes the whole command as one string, but ", quote(run.argv.front()),
                          " follows it");
        }
        run.argv = {exists("/bin/bash") ? "/bin/bash" : "/bin/sh", "-c", "--", script};
    }
    if (run.argv.empty()) throw Failure("no command to run; try: cordon run -- make");
}

Options parse_as_srt(std::vector<std::string> words, const Caller& caller) {
    CLI::App app("cordon, with sandbox-runtime's flags and settings.", "srt");
    RunOptions run;
    std::string script;
    // A dangling link is a settings file that is broken, not one that is absent.
    const std::string usual = join_path(caller.home, ".srt-settings.json");
    run.policy.source = !caller.home.empty() && exists(usual) ? usual : "";
    run.policy.format = Format::settings;
    add_source(app, "-s,--settings", Format::settings, run.policy,
               "The settings file (default: ~/.srt-settings.json)");
    app.add_flag("-d,--debug", run.debug, "Show the plan");
    app.set_version_flag("-V,--version", "cordon " CORDON_VERSION);
    const CLI::Option* shell = app.add_option("-c", script, "Run this through the shell");
    run.argv = take_command(app, words, 1);
    if (!parse(app, words)) return Done();
    settle_command(run, *shell, script);
    return run;
}

}  // namespace

Options parse_options(std::vector<std::string> words, const Caller& caller) {
    if (words.empty()) throw Failure("started without a name");
    if (base_name(words.front()) == "srt") return parse_as_srt(std::move(words), caller);
    words.front() = "cordon";

    CLI::App app("Runs a command so that it can do its work and nothing else.", "cordon");
    app.set_version_flag("--version", "cordon " CORDON_VERSION);
    app.require_subcommand(1);

    RunOptions run;
    std::string script;
    CLI::App& run_app =
        *app.add_subcommand("run", "Run a command in a sandbox: cordon run [OPTIONS] [--] COMMAND [ARG...]");
    add_policy_options(run_app, run.policy);
    const CLI::Option* shell =
        run_app.add_option("-c", script, "Run this through the shell")->type_name("STRING");
    run_app.add_option("--keep-fd", run.keep_fds, "Pass this descriptor on")
        ->allow_extra_args(false)
        ->type_name("N");
    run_app.add_option("--report", run.report, "Write the result here, as JSON")->type_name("FILE");
    run_app.add_flag("--no-daemon")->description("Host the engine in this process");
    run_app.add_flag("--quiet", run.quiet, "Do not summarise denials");
    run_app.add_flag("--debug", run.debug, "Show the plan and each decision");
    run_app.footer(run_examples);

    CLI::App& policy_app = *app.add_subcommand("policy", "Look at a policy without running anything");
    policy_app.require_subcommand(1);
    ShowOptions show;
    CLI::App& show_app = *policy_app.add_subcommand("show", "Print the policy as it resolves here");
    add_policy_options(show_app, show.policy);
    show_app.add_flag("--helper", show.for_helper, "Print the form that sandbox-helper reads");
    CheckOptions check;
    CLI::App& check_app = *policy_app.add_subcommand("check", "Check a policy or an srt settings file");
    add_source(check_app, "FILE", Format::by_content, check.policy, "The file")->required();

    LogOptions log;
    const CLI::App& log_app = add_log(app, log);
    ServiceOptions service;
    const CLI::App& service_app = add_service(app, service);

    if (words.size() > 1 && words[1] == "run") run.argv = take_command(run_app, words, 2);
    if (!parse(app, words)) return Done();
    if (show_app.parsed()) return show;
    if (check_app.parsed()) return check;
    if (log_app.parsed()) return log;
    if (service_app.parsed()) return service;
    settle_command(run, *shell, script);
    return run;
}

}  // namespace cordon::cli
