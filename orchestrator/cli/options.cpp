#include "orchestrator/cli/options.hpp"

#include <CLI/CLI.hpp>

#include "orchestrator/agents/profile.hpp"
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/help/help.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tokens/ceiling.hpp"
#include "orchestrator/tokens/tokens.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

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
            options.is_named = true;
        },
        help);
}

void add_policy_options(CLI::App& app, PolicyOptions& options) {
    const std::string usual_group = app.option_defaults()->get_group();
    app.option_defaults()->group(help::policy_group);
    CLI::Option* policy = add_source(app, "--policy", Format::native, options,
                                     concat("A file, or a preset (default: the first): ", preset_names()));
    CLI::Option* settings = add_source(app, "--settings", Format::settings, options,
                                       "sandbox-runtime's, Claude Code's or Clawdius's settings");
    settings->type_name("FILE")->excludes(policy);
    policy->type_name("NAME|FILE");
    app.add_option("--tool", options.tool, "Allow only what this installed tool was granted")
        ->type_name("ID")
        ->excludes(policy)
        ->excludes(settings);
    add_repeatable(app, "--allow-read", "PATH", options.allow_read, "Let the command read and run this");
    add_repeatable(app, "--allow-write", "PATH", options.allow_write, "Let the command change this");
    add_repeatable(app, "--deny-read", "PATH|GLOB", options.deny_read, "Hide this");
    add_repeatable(app, "--deny-write", "PATH|GLOB", options.deny_write, "Keep this read-only");
    add_repeatable(app, "--allow-host", "HOST[:PORT]", options.hosts,
                   "Let the command reach this name, *.suffix, address, range or @group");
    add_repeatable(app, "--allow-login", "HOST[:PORT]", options.logins,
                   "Add your package managers' login to reads from this allowed host");
    add_repeatable(app, "--allow-socket", "PATH", options.sockets, "Let the command reach this unix socket");
    app.add_flag("--allow-signing", options.allows_signing,
                 "Let git sign with your key in ssh-agent, which does nothing else");
    add_repeatable(app, "--publish", "PORT", options.published,
                   "Show a server inside on this machine's loopback");
    add_repeatable(app, "--env", "NAME[=VALUE]", options.variables, "Pass a variable on, or set it");
    app.add_option("--timeout", options.timeout, "End the run after this long: 500ms, 30s, 5m, 1h")
        ->type_name("TIME");
    app.add_flag("--trace", options.trace, "Report denied reads too, at some cost");
    app.add_option("--protected", options.on_protected,
                   "Hold changes to protected names for review, or refuse them")
        ->type_name("hold|refuse");
    app.add_option("--backend", options.backend, "Require this backend")->type_name("NAME");
    app.add_option("--image", options.image, "Run in this local image, through podman")->type_name("NAME");
    app.add_flag_callback(
        "--wasm",
        [&options, policy, settings] {
            options.wasm = true;
            if (policy->count() + settings->count() == 0) options.source = "wasm";
        },
        "The command is a WASI module; the default policy is then wasm");
    app.add_option_function<int>(
           "--landlock-abi", [&options](const int& abi) { options.landlock_abi = abi; },
           "Act as on a kernel with at most this Landlock ABI")
        ->check(CLI::Range(0, highest_landlock_abi).description(""))
        ->type_name("N");
    app.option_defaults()->group(usual_group);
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

// For a subcommand whose options take no values. CLI11 would read a path such as `[a,b]` as a list.
std::vector<std::string> take_paths(std::vector<std::string>& words) {
    std::vector<std::string> paths;
    bool has_options = true;
    for (std::string& word : std::exchange(words, {})) {
        if (has_options && word == "--") {
            has_options = false;
        } else {
            (words.size() < 2 || (has_options && word.starts_with('-')) ? words : paths)
                .push_back(std::move(word));
        }
    }
    return paths;
}

const CLI::App& given_subcommand(const CLI::App& app) {
    return app.get_subcommands().empty() ? app : given_subcommand(*app.get_subcommands().front());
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
        const help::Command given = help::describe(given_subcommand(app));
        const std::vector<std::string> unknown = given_subcommand(app).remaining();
        const std::string advice = concat("; see ", given.path, " --help");
        if (given.subcommands.empty() || unknown.empty() || unknown.front().starts_with('-')) {
            throw Failure(mistake.what(), advice);
        }
        std::vector<std::string_view> names(given.subcommands.size());
        std::ranges::transform(given.subcommands, names.begin(), &help::Command::name);
        const std::string guess = suggestion(unknown.front(), names);
        throw Failure("unknown subcommand ", quote(unknown.front()), guess.empty() ? advice : guess);
    }
}

void settle_command(std::vector<std::string>& argv, const CLI::App& app, const std::string& script) {
    if (app.count("-c") > 0) {
        if (!argv.empty()) {
            throw Failure("-c takes the whole command as one string, but ", quote(argv.front()),
                          " follows it");
        }
        argv = shell_command(script);
    }
    if (argv.empty()) throw Failure("no command to run; try: cordon run -- make");
}

CLI::App& add_run(CLI::App& app, RunOptions& run, std::string& script) {
    CLI::App& run_app = *app.add_subcommand("run", "Run a command in a sandbox");
    add_policy_options(run_app, run.policy);
    run_app.add_option("-c", script, "Run this through the shell")->type_name("STRING");
    run_app.add_option("--keep-fd", run.keep_fds, "Pass this descriptor on")
        ->allow_extra_args(false)
        ->type_name("N");
    run_app.add_option("--report", run.report, "Write the result here, as JSON")->type_name("FILE");
    CLI::Option* kept =
        run_app.add_option("--in", run.sandbox, "Run in this kept sandbox")->type_name("NAME");
    run_app.add_flag("--no-daemon", run.no_daemon, "Host the engine in this process")->excludes(kept);
    run_app
        .add_flag("--pass-token", run.passes_token,
                  "Let the command use $CORDON_TOKEN, to start confined commands")
        ->excludes(kept);
    run_app.add_flag("--ask", run.asks, "Ask on the terminal about each unknown host")->excludes(kept);
    run_app.add_flag("--quiet", run.quiet, "Do not summarise denials");
    run_app.add_flag("--debug", run.debug, "Show the plan and each decision");
    return run_app;
}

// Neither an empty name nor a flag that would go unheeded may pass silently.
void settle_kept_sandbox(const CLI::App& run_app, const RunOptions& run) {
    if (run_app.count("--in") == 0) return;
    if (run.sandbox.empty()) throw Failure("--in needs a sandbox's name");
    // A cap on Landlock can only weaken, so it may be left unheeded.
    const PolicyOptions heeded{.variables = run.policy.variables,
                               .timeout = run.policy.timeout,
                               .landlock_abi = run.policy.landlock_abi};
    if (run.policy != heeded || run_app.count("--policy") > 0) {
        throw Failure(
            "a kept sandbox's policy is set by `cordon open`, so only --timeout and --env go with --in; "
            "change its hosts with `cordon update`");
    }
}

// Each subcommand that is given leaves its options in `chosen`.
template <typename Own>
std::pair<CLI::App*, Own*> add_command(CLI::App& app, Options& chosen, const std::string& name,
                                       const std::string& help) {
    const auto own = std::make_shared<Own>();
    return {app.add_subcommand(name, help)->callback([own, &chosen] { chosen = *own; }), own.get()};
}

// Takes the agent's words off the end, if it is the subcommand that was given.
void add_agent_command(CLI::App& app, Options& chosen, std::vector<std::string>& words) {
    const auto agent = std::make_shared<AgentOptions>();
    CLI::App& agent_app =
        *app.add_subcommand("agent", "Run a coding agent in a sandbox, with its own prompts off");
    agent_app.add_option("NAME", "claude, codex, copilot, gemini, opencode, pi, or a profile of yours");
    agent_app.add_option("ARG...", "For the agent");
    agent_app.add_flag("--list", agent->lists, "List the agents, and which are installed");
    agent_app.add_option("--report", agent->run.report, "Write the result here, as JSON")->type_name("FILE");
    agent_app.add_flag("--ask", agent->run.asks, "Ask on the terminal about each unknown host");
    agent_app.add_flag("--quiet", agent->run.quiet, "Do not summarise changes and denials");
    agent_app.add_flag("--debug", agent->run.debug, "Show the plan and each decision");
    add_policy_options(agent_app, agent->run.policy);
    agent->run.no_daemon = true;
    if (words.size() > 1 && words[1] == "agent") agent->run.argv = take_command(agent_app, words, 2);
    agent_app.callback([agent, &chosen] {
        if (agent->lists != agent->run.argv.empty())
            throw Failure("give either an agent's name or --list; try: cordon agent claude");
        chosen = *agent;
    });
}

void point_to_agent(const CLI::App& app, std::span<const std::string> words, const UserContext& caller) {
    if (words.size() < 2 || !agents::has_profile(words[1], caller)) return;
    if (app.get_subcommands([&](const CLI::App* each) { return each->get_name() == words[1]; }).empty())
        throw Failure("unknown subcommand ", quote(words[1]), "; to run that agent: cordon agent ", words[1]);
}

void add_policy_commands(CLI::App& app, Options& chosen) {
    CLI::App& policy_app = *app.add_subcommand("policy", "Look at a policy without running anything");
    policy_app.require_subcommand(1);
    const auto [show_app, show] =
        add_command<ShowOptions>(policy_app, chosen, "show", "Print the policy as it resolves here");
    add_policy_options(*show_app, show->policy);
    show_app->add_flag("--helper", show->for_helper, "Print the form that sandbox-helper reads");
    const auto [check_app, check] =
        add_command<CheckOptions>(policy_app, chosen, "check", "Check a policy or a settings file");
    add_source(*check_app, "FILE", Format::by_content, check->policy, "The file")->required();
}

void add_daemon_commands(CLI::App& app, Options& chosen) {
    const auto [open_app, open] =
        add_command<OpenOptions>(app, chosen, "open", "Keep a sandbox for this folder, for run --in");
    open_app->add_option("NAME", open->name, "Its name")->required();
    open_app->add_option("--idle", open->idle, "Close it after this long without a run (default: 1h)")
        ->type_name("TIME");
    add_policy_options(*open_app, open->policy);

    const auto [update_app, update] =
        add_command<UpdateOptions>(app, chosen, "update", "Add host rules to a kept sandbox");
    update_app->add_option("NAME", update->name, "Its name")->required();
    add_repeatable(*update_app, "--allow-host", "HOST[:PORT]", update->allowed, "Allow this");
    add_repeatable(*update_app, "--deny-host", "HOST[:PORT]", update->denied,
                   "Deny this, and cut its connections");

    const auto [close_app, close] =
        add_command<CloseOptions>(app, chosen, "close", "End a kept sandbox and all in it");
    close_app->add_option("NAME", close->name, "Its name")->required();
    const auto [ps_app, ps] = add_command<PsOptions>(app, chosen, "ps", "List kept sandboxes and runs");
    ps_app->add_flag("--json", ps->as_json, "Print JSON");
    add_command<StatusOptions>(app, chosen, "status", "Describe the daemon, as JSON");
}

void add_log(CLI::App& app, Options& chosen) {
    const auto [log_app, log] =
        add_command<LogOptions>(app, chosen, "log", "Show what has run, oldest first");
    log_app->add_option("-n", log->count, "Only the last N records")
        ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
        ->type_name("N");
    log_app->add_flag("--json", log->as_json, "Print each record in full, as a line of JSON");
}

void add_doctor(CLI::App& app, Options& chosen) {
    const auto [doctor_app, doctor] = add_command<DoctorOptions>(
        app, chosen, "doctor", "Try each layer of the sandbox here, and say how to mend what fails");
    CLI::Option* json = doctor_app->add_flag("--json", doctor->as_json, "Print JSON");
    doctor_app
        ->add_flag("--apparmor-profile", doctor->apparmor_profile,
                   "Only print an AppArmor profile that lets this cordon use user namespaces")
        ->excludes(json);
}

void add_service(CLI::App& app, Options& chosen) {
    CLI::App& service_app = *app.add_subcommand("service", "Set cordond up as a systemd user service");
    service_app.require_subcommand(1);
    add_command<ServiceOptions>(service_app, chosen, "install",
                                "Write and enable the units; a running daemon is restarted")
        .second->install = true;
    add_command<ServiceOptions>(service_app, chosen, "uninstall", "Stop the daemon and remove the units");
}

// For subcommands that share one kind of options.
template <typename Own>
std::pair<CLI::App*, Own*> add_action(CLI::App& app, Options& chosen, const std::string& name,
                                      typename Own::Action action, const std::string& help) {
    const std::pair<CLI::App*, Own*> added = add_command<Own>(app, chosen, name, help);
    added.second->action = action;
    return added;
}

void add_held_commands(CLI::App& app, Options& chosen) {
    using enum HeldOptions::Action;
    const auto add = [&](const std::string& name, HeldOptions::Action action, const std::string& help) {
        const std::pair<CLI::App*, HeldOptions*> added =
            add_action<HeldOptions>(app, chosen, name, action, help);
        added.first->add_option("PATH", added.second->paths, "Only the changes at or beneath this");
        return added;
    };
    const auto [review_app, reviewing] =
        add("review", review, "Show the changes to protected names that wait for you");
    review_app->add_flag("--json", reviewing->as_json, "Print only their paths, as JSON");
    const auto [approve_app, approving] =
        add("approve", approve, "Show held changes, and let them reach your files if you agree");
    approve_app->add_flag("-y,--yes", approving->agrees, "Agree without being asked");
    add("discard", discard, "Throw held changes away");
}

void add_granting_commands(CLI::App& app, Options& chosen) {
    const auto [allow_app, allow] =
        add_command<AllowOptions>(app, chosen, "allow", "Save a rule for this project, or for all");
    CLI::Option* kind =
        allow_app->add_option("KIND", allow->kind, "host, read, write, socket or signing")
            ->type_name("host|read|write|socket|signing")
            ->check(CLI::IsMember({"host", "read", "write", "socket", "signing"}).description(""));
    allow_app->add_option("VALUE", allow->value, "A host, a group such as @pypi, or a path");
    CLI::Option* global = allow_app->add_flag("--global", allow->is_global, "For all projects");
    CLI::Option* remove = allow_app->add_flag("--remove", allow->removes, "Take the rule away");
    CLI::Option* list = allow_app->add_flag("--list", allow->lists, "Show the rules that apply here")
                            ->excludes(kind, global, remove);
    allow_app->add_flag("--json", allow->as_json, "List them as JSON")->needs(list);
    add_command<WatchOptions>(app, chosen, "watch",
                              "Follow this project's denials and changes, and answer for unknown hosts");
}

void add_home_command(CLI::App& app, Options& chosen) {
    const auto [home_app, home] = add_command<HomeOptions>(
        app, chosen, "home", "Show how much this workspace's private home holds, or clear it");
    home_app->add_flag("--clear", home->clears, "Delete it, and the workspace's package caches");
    home_app->add_flag("--all", home->takes_all, "Every workspace's");
    home_app->add_flag("--json", home->as_json, "Print JSON");
}

void add_undo_commands(CLI::App& app, Options& chosen) {
    using Action = UndoOptions::Action;
    const auto add = [&](const std::string& name, Action action, const std::string& help) {
        const std::pair<CLI::App*, UndoOptions*> added =
            add_action<UndoOptions>(app, chosen, name, action, help);
        added.first->add_flag("--json", added.second->as_json, "Print JSON");
        if (action == Action::undo || action == Action::redo) {
            added.first->add_flag("-n,--dry-run", added.second->is_dry_run, "Only say what would change");
            added.first->add_flag("-f,--force", added.second->is_forced,
                                  "Go on where you have changed a file since; yours is kept in the store");
        }
        return added;
    };
    // A script's empty variable must not come to mean the newest step.
    const auto is_given = [](const std::string& text) {
        return std::string(text.empty() ? "it is empty" : "");
    };
    const auto [history_app, history] =
        add("history", Action::history, "List what commands have changed, newest first");
    CLI::Option* count = history_app->add_option("-n", history->count, "Only the last N steps; 20 by default")
                             ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
                             ->type_name("N");
    history_app->add_flag("--all", history->lists_all, "Every step")->excludes(count);
    history_app
        ->add_flag("--forget", history->forgets, "Delete this workspace's steps, and all that they saved")
        ->excludes(count);
    const auto [diff_app, diff] = add("diff", Action::diff, "Show what one step has changed");
    diff_app->add_option("STEP", diff->step, "Its number; the newest by default")->check(is_given);
    diff_app->add_flag("--stat", diff->only_counts, "Only a line for each file");
    const auto [undo_app, undo] = add("undo", Action::undo, "Take back the newest step, or all back to one");
    undo_app->add_option("STEP", undo->step, "The oldest step to take back, or a checkpoint")
        ->check(is_given);
    undo_app
        ->add_option_function<std::string>(
            "--path", [own = undo](const std::string& path) { own->paths.push_back(path); },
            "Only the changes at or beneath this")
        ->trigger_on_parse()
        ->type_name("PATH");
    add("redo", Action::redo, "Take back the last undo");
    const auto [checkpoint_app, checkpoint] =
        add("checkpoint", Action::checkpoint, "End the step of a running command, and begin the next");
    checkpoint_app->add_option("NAME", checkpoint->step, "A name for this moment, which undo takes");
}

void add_secret_commands(CLI::App& app, Options& chosen) {
    using enum SecretOptions::Action;
    CLI::App& secret = *app.add_subcommand("secret", "Keep secrets that commands can use and cannot see");
    secret.require_subcommand(1);
    const auto [set_app, setting] =
        add_action<SecretOptions>(secret, chosen, "set", set, "Store a value from a prompt, or from stdin");
    set_app->add_option("NAME", setting->name, "Its name")->required();
    set_app->add_option("--key", setting->key_source, "Where a new vault's key comes from")
        ->check(CLI::IsMember({"keyring", "passphrase"}).description(""))
        ->type_name("keyring|passphrase");
    add_action<SecretOptions>(secret, chosen, "list", list, "Print the names");
    const auto [remove_app, removal] =
        add_action<SecretOptions>(secret, chosen, "remove", remove, "Forget a secret");
    remove_app->add_option("NAME", removal->name, "Its name")->required();
}

void add_tool_commands(CLI::App& app, Options& chosen) {
    using enum ToolOptions::Action;
    CLI::App& tool = *app.add_subcommand("tool", "Sign and install the manifests that --tool runs under");
    tool.require_subcommand(1);
    const auto [keygen_app, making] = add_action<ToolOptions>(
        tool, chosen, "keygen", keygen, "Make a signing key, and print its public half");
    keygen_app->add_option("FILE", making->key_file, "Where to (default: in cordon's state folder)");
    const auto [sign_app, signing] =
        add_action<ToolOptions>(tool, chosen, "sign", sign, "Print a manifest with a signature");
    sign_app->add_option("FILE", signing->subject, "The manifest")->required();
    sign_app->add_option("--key", signing->key_file, "An Ed25519 key, in PEM (default: keygen's)")
        ->type_name("FILE");
    const auto [install_app, installing] = add_action<ToolOptions>(
        tool, chosen, "install", install, "Show what a manifest asks for, and grant it if you agree");
    install_app->add_option("FILE", installing->subject, "The manifest, or builtin:ID")->required();
    install_app->add_flag("-y,--yes", installing->agrees, "Agree without being asked");
    install_app->add_flag("--allow-unsigned", installing->allows_unsigned, "Accept one without a signature");
    const auto [list_app, listing] =
        add_action<ToolOptions>(tool, chosen, "list", list, "Print each tool with its grants");
    list_app->add_flag("--json", listing->as_json, "Print JSON");
    const auto [revoke_app, revoking] =
        add_action<ToolOptions>(tool, chosen, "revoke", revoke, "Take back all that a tool was granted");
    revoke_app->add_option("ID", revoking->subject, "The tool")->required();
}

void add_token_commands(CLI::App& app, Options& chosen) {
    using enum TokenOptions::Action;
    CLI::App& token = *app.add_subcommand("token", "Let an agent start commands, within a policy");
    token.require_subcommand(1);
    const auto [create_app, making] =
        add_action<TokenOptions>(token, chosen, "create", create, "Make a token, and print it");
    add_policy_options(*create_app, making->policy);
    create_app->add_option("--ttl", making->life, "How long it lasts (default: 1h)")->type_name("TIME");
    create_app->add_option("--label", making->label, "A note for the list")->type_name("TEXT");
    create_app
        ->add_option("--per-minute", making->per_minute, "The requests that it may make (default: 1200)")
        ->check(CLI::Range(uint64_t{1}, highest_rate.per_minute).description(""))
        ->type_name("N");
    create_app->add_option("--burst", making->burst, "How many of those may come at once (default: 200)")
        ->check(CLI::Range(uint64_t{1}, highest_rate.burst).description(""))
        ->type_name("N");
    create_app->add_flag("--json", making->as_json, "Print JSON");
    const auto [list_app, listing] =
        add_action<TokenOptions>(token, chosen, "list", list, "Print the tokens' ids");
    list_app->add_flag("--json", listing->as_json, "Print JSON");
    const auto [revoke_app, revoking] = add_action<TokenOptions>(
        token, chosen, "revoke", revoke, "End a token, its descendants and all that they run");
    revoke_app->add_option("ID", revoking->id, "Its id")->required();
}

// A holder that names no policy gets all that its token allows.
void default_to_token(PolicyOptions& policy, const CLI::App& app, const UserContext& caller) {
    const CLI::Option* named = given_subcommand(app).get_option_no_throw("--policy");
    if (holds_token(caller) && named != nullptr && named->count() == 0 && policy.format == Format::native &&
        policy.source == PolicyOptions().source) {
        policy.source = whole_token;
    }
}

// The completions and the man page ask these, so --help does not list them.
bool print_for_packaging(const CLI::App& app, std::span<const std::string> words) {
    if (words.size() < 2 || (words[1] != "--complete" && words[1] != "--reference")) return false;
    const help::Command cordon = help::describe(app);
    or_throw(write_all(STDOUT_FILENO, words[1] == "--complete" ? help::complete(cordon, words.subspan(2))
                                                               : help::reference(cordon)));
    return true;
}

Options parse_as_srt(std::vector<std::string> words, const UserContext& caller) {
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
    app.add_option("-c", script, "Run this through the shell");
    run.argv = take_command(app, words, 1);
    if (!parse(app, words)) return Done();
    settle_command(run.argv, app, script);
    return run;
}

}  // namespace

std::vector<std::string> shell_command(const std::string& script) {
    return {exists("/bin/bash") ? "/bin/bash" : "/bin/sh", "-c", "--", script};
}

Options parse_options(std::vector<std::string> words, const UserContext& caller) {
    if (words.empty()) throw Failure("started without a name");
    if (base_name(words.front()) == "srt") return parse_as_srt(std::move(words), caller);
    words.front() = "cordon";
    // With no option there is nothing to parse, and setting the parser up takes a fiftieth of a short run.
    if (words.size() > 3 && words[1] == "run" && words[2] == "--" && !holds_token(caller)) {
        RunOptions plain;
        plain.argv.assign(words.begin() + 3, words.end());
        return plain;
    }

    CLI::App app("Runs a command so that it can do its work and nothing else.", "cordon");
    help::install_formatter(app);
    app.set_version_flag("--version", "cordon " CORDON_VERSION);
    app.require_subcommand(1);

    RunOptions run;
    std::string script;
    const CLI::App& run_app = add_run(app, run, script);
    if (words.size() > 1 && words[1] == "run") {
        run.argv = take_command(run_app, words, 2);
        if (!parse(app, words)) return Done();
        settle_command(run.argv, run_app, script);
        settle_kept_sandbox(run_app, run);
        if (run.sandbox.empty()) default_to_token(run.policy, app, caller);
        return run;
    }

    // Only now, so that they cost a run no time.
    Options chosen;
    add_agent_command(app, chosen, words);
    const auto [check_app, check] = add_command<CommandCheckOptions>(
        app, chosen, "check", "Say whether a command would be sandboxed, excluded or blocked");
    add_policy_options(*check_app, check->policy);
    check_app->add_option("-c", script, "A command for the shell")->type_name("STRING");
    check_app->add_flag("--json", check->as_json, "Print JSON");
    const auto [explain_app, explain] = add_command<ExplainOptions>(
        app, chosen, "explain", "Say whether a read, write or connection would be allowed, and why");
    explain_app->add_option("ACTION", explain->action, "read, write or connect")
        ->type_name("read|write|connect")
        ->required()
        ->check(CLI::IsMember({"read", "write", "connect"}).description(""));
    explain_app->add_option("TARGET", explain->target, "A path, HOST[:PORT] or @GROUP")->required();
    add_policy_options(*explain_app, explain->policy);
    const auto [learn_app, learn] = add_command<LearnOptions>(
        app, chosen, "learn", "Run a command, and print a policy that allows what it was denied");
    add_policy_options(*learn_app, learn->policy);
    learn_app->add_option("-c", script, "Run this through the shell")->type_name("STRING");
    add_granting_commands(app, chosen);
    add_undo_commands(app, chosen);
    add_held_commands(app, chosen);
    add_home_command(app, chosen);
    add_policy_commands(app, chosen);
    add_daemon_commands(app, chosen);
    const auto [mcp_app, mcp] =
        add_command<McpOptions>(app, chosen, "mcp", "Serve commands and files to an MCP client over stdio");
    add_policy_options(*mcp_app, mcp->policy);
    add_tool_commands(app, chosen);
    add_secret_commands(app, chosen);
    add_token_commands(app, chosen);
    add_log(app, chosen);
    add_doctor(app, chosen);
    add_service(app, chosen);

    if (print_for_packaging(app, words)) return Done();
    point_to_agent(app, words, caller);
    if (words.size() > 1 && words[1] == "check") check->argv = take_command(*check_app, words, 2);
    if (words.size() > 1 && words[1] == "learn") learn->argv = take_command(*learn_app, words, 2);
    const bool has_paths = words.size() > 1 && contains(std::array{"review", "approve", "discard"}, words[1]);
    std::vector<std::string> paths = has_paths ? take_paths(words) : std::vector<std::string>();
    if (!parse(app, words)) return Done();
    if (auto* command = std::get_if<HeldOptions>(&chosen)) command->paths = std::move(paths);
    if (auto* command = std::get_if<CommandCheckOptions>(&chosen)) {
        settle_command(command->argv, *check_app, script);
    }
    if (auto* command = std::get_if<LearnOptions>(&chosen)) settle_command(command->argv, *learn_app, script);
    if (auto* command = std::get_if<OpenOptions>(&chosen)) default_to_token(command->policy, app, caller);
    if (auto* command = std::get_if<TokenOptions>(&chosen)) default_to_token(command->policy, app, caller);
    if (std::holds_alternative<McpOptions>(chosen) && holds_token(caller)) {
        throw Failure(
            "CORDON_TOKEN is set, and cordon mcp hosts its own engine, which no token can hold; unset it");
    }
    if (std::holds_alternative<Done>(chosen)) {
        throw Failure("options go after the subcommand; see cordon --help");
    }
    return chosen;
}

}  // namespace cordon::cli
