#include "orchestrator/policy/signing/signing.hpp"

#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/signing/agent_messages.hpp"
#include "orchestrator/policy/signing/git_settings.hpp"

namespace cordon {
namespace {

constexpr std::string_view literal_mark = "key::";

// `value` is user.signingkey's.
Result<std::string> public_key(const std::string& value, const UserContext& user,
                               const SuspectPlaces& suspect) {
    if (value.starts_with(literal_mark) || value.starts_with("ssh-")) {
        std::optional<std::string> key = ssh_agent::parse_public_key(
            value.substr(value.starts_with(literal_mark) ? literal_mark.size() : 0));
        if (!key) return error("user.signingkey is not a public key such as key::ssh-ed25519 AAAA…");
        return std::move(*key);
    }
    const std::string named = git_path({.value = value}, "", user.home);
    if (named.empty())
        return error("user.signingkey must be a path that starts with / or ~/, or key:: and a public key");
    const std::string path = !named.ends_with(".pub") && exists(named + ".pub") ? named + ".pub" : named;
    const Location location = locate(path);
    if (suspect.hold(location))
        return error("a command could have written ", quote(path),
                     "; move it, or write the key itself after key::");
    std::optional<std::string> key =
        ssh_agent::parse_public_key(read_located_file(location.path).value_or(""));
    if (!key)
        return error("there is no public key in or beside ", quote(named),
                     "; name its .pub file in user.signingkey");
    return std::move(*key);
}

}  // namespace

Result<Signing> find_signing(const PolicySpec& spec, const UserContext& caller) {
    const UserContext& user = caller.trusted();
    const SuspectPlaces suspect(spec, caller);
    const std::vector<GitSetting> global = TRY(users_git_settings(user, suspect));
    const std::vector<GitSetting> local = projects_git_settings(suspect.project());
    const std::string value = value_of(global, "user.signingkey");
    if (value.empty() && !value_of(global, "gpg.ssh.defaultkeycommand").empty()) {
        return error(
            "cordon does not run gpg.ssh.defaultKeyCommand; name the key with "
            "`git config --global user.signingkey ~/.ssh/KEY.pub`");
    }
    if (value.empty()) {
        return error(
            "your global git settings name no key; set one with `git config --global gpg.format ssh` and "
            "`git config --global user.signingkey ~/.ssh/KEY.pub`");
    }
    if (value_of(global, "gpg.format") != "ssh" && value_of(local, "gpg.format") != "ssh")
        return error("git is set to sign with GPG, and ", only_ssh_signs);

    Signing signing{TRY(public_key(value, user, suspect)), spec.signing_socket};
    const std::string own = value_of(local, "user.signingkey");
    signing.is_projects_key =
        own.empty() || own == value || public_key(own, user, suspect).or_empty() == signing.key;
    return signing;
}

void set_signing_variables(const Signing& signing, const std::vector<std::string>& sockets,
                           Environment& environment) {
    if (signing.socket.empty()) return;
    // An agent that was allowed whole signs too.
    std::string& agent = environment["SSH_AUTH_SOCK"];
    if (!agent.starts_with('/') || !contains(sockets, locate(agent).path)) agent = signing.socket;
    if (!signing.is_projects_key) return;
    // As a literal, so that ~/.ssh stays hidden whole. A password manager's own signer would not work inside.
    add_git_setting(environment, "user.signingkey",
                    concat(literal_mark, ssh_agent::format_public_key(signing.key)));
    add_git_setting(environment, "gpg.ssh.program", "ssh-keygen");
}

}  // namespace cordon
