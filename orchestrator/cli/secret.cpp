// cordon secret.
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/vault/secret_input.hpp"
#include "orchestrator/vault/vault.hpp"

namespace cordon::cli {
namespace {

Sensitive read_value(const std::string& name) {
    if (::isatty(STDIN_FILENO) == 0) return read_sensitive(STDIN_FILENO, longest_secret, "the value");
    const std::optional<Sensitive> typed = ask_unseen(concat("Value of ", name, ": "));
    if (!typed) throw Failure("cannot ask on this terminal; give the value through a pipe");
    return *typed;
}

void set_secret(const SecretOptions& options, const UserContext& caller) {
    const Sensitive value = read_value(options.name);
    or_throw(check_secret_value(value.view()));
    std::optional<KeySource> source;
    for (const auto& [name, each] : key_source_names) {
        if (name == options.key_source) source = each;
    }
    OpenVault(caller, Prompting::on_the_terminal, source).set(options.name, value.view());
}

}  // namespace

int execute(const SecretOptions& options, const UserContext& caller) {
    if (options.action == SecretOptions::Action::list) {
        std::string text;
        for (const std::string& name : secret_names(caller)) text += printable(name) + "\n";
        or_throw(write_all(STDOUT_FILENO, text));
        return 0;
    }
    // Before the audit: what is no name may be NAME=VALUE.
    or_throw(check_secret_name(options.name));
    if (options.action == SecretOptions::Action::set) {
        audited(caller, "secret", {"set", options.name}, [&] { set_secret(options, caller); });
    } else {
        audited(caller, "secret", {"remove", options.name}, [&] { remove_secret(caller, options.name); });
    }
    return 0;
}

}  // namespace cordon::cli
