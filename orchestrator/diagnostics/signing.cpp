#include "orchestrator/diagnostics/signing.hpp"

#include <filesystem>

#include "orchestrator/policy/signing/git_settings.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr int gits_fatal_error = 128;

// git writes the message, signs, and then moves HEAD. What else stops a commit between those exits with 1.
bool has_unfinished_commit(const std::string& project, const RunResult& result) {
    namespace files = std::filesystem;
    const std::string folder = git_folder_of(project);
    std::error_code absent;
    const files::file_time_type message = files::last_write_time(join_path(folder, "COMMIT_EDITMSG"), absent);
    const auto start = files::file_time_type::clock::now() - result.duration - std::chrono::seconds(1);
    return message >= start && message > files::last_write_time(join_path(folder, "logs/HEAD"), absent);
}

}  // namespace

std::optional<Violation> explain_unsigned_commit(const RunResult& result, const Policy& policy,
                                                 const UserContext& caller) {
    if (result.exit_code != gits_fatal_error || policy.project.empty()) return std::nullopt;
    // Then a notice or the filter has said what is wrong.
    if (policy.signing && (policy.signing->key.empty() || policy.signing->is_projects_key))
        return std::nullopt;
    if (!has_unfinished_commit(policy.project, result)) return std::nullopt;

    std::vector<GitSetting> settings =
        users_git_settings(caller.trusted(), SuspectPlaces({}, caller)).or_empty();
    std::ranges::move(projects_git_settings(policy.project), std::back_inserter(settings));
    const bool always_signs =
        contains(std::array{"true", "yes", "on", "1"}, ascii_lower(value_of(settings, "commit.gpgsign")));
    if (!always_signs && value_of(settings, "user.signingkey").empty()) return std::nullopt;

    Violation violation{.kind = DenialKind::read, .target = "your signing key", .process = "git"};
    if (value_of(settings, "gpg.format") != "ssh") {
        violation.reason = {Reason::content, {concat("git is set to sign with GPG, and ", only_ssh_signs)}};
    } else if (policy.signing) {
        violation.reason = {
            Reason::content,
            {"the repository names a key of its own, and only the one in your global git settings "
             "signs; name it there, under includeIf"}};
    } else {
        violation.reason = {Reason::content, {"git is set to sign commits, and keys stay outside"}};
        violation.remedy = {Remedy::advice, "--allow-signing"};
    }
    return violation;
}

}  // namespace cordon
