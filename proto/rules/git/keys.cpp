#include "proto/rules/git/keys.hpp"

#include <array>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

using enum GitFreedom;

constexpr std::string_view off = "false no off 0";
constexpr std::string_view on = "true yes on 1";

constexpr auto rules = std::to_array<GitKeyRule>({
    // How the repository and its files are stored. The command can write all of that itself.
    {any_value,
     "core.repositoryformatversion core.bare core.filemode core.ignorecase core.precomposeunicode "
     "core.symlinks core.autocrlf core.safecrlf core.eol core.longpaths core.sparsecheckout "
     "core.sparsecheckoutcone index.sparse extensions.relativeworktrees "
     "init.defaultbranch init.defaultobjectformat init.defaultrefformat lfs.repositoryformatversion"},
    // It decides how the index is read, which has been checked.
    {when_new, "extensions.objectformat", "sha1 sha256"},
    // Other values name a folder.
    {listed_values, "extensions.refstorage", "files reftable"},

    // Speed.
    {any_value,
     "core.compression core.loosecompression core.bigfilethreshold core.untrackedcache core.preloadindex "
     "core.fscache core.splitindex core.commitgraph core.multipackindex index.version index.threads "
     "index.skiphash feature.manyfiles checkout.workers pack.threads pack.window pack.windowmemory "
     "pack.depth pack.compression fetch.parallel fetch.writecommitgraph submodule.fetchjobs "
     "gc.writecommitgraph gc.autodetach maintenance.autodetach maintenance.strategy http.postbuffer"},

    // What is shown.
    {any_value,
     "advice.* color.* color.NAME.* column.* core.quotepath core.abbrev core.whitespace branch.sort tag.sort "
     "status.short status.branch status.showstash status.aheadbehind status.relativepaths status.renames "
     "log.date log.decorate log.follow log.abbrevcommit log.mailmap blame.date blame.showemail "
     "blame.coloring grep.linenumber grep.column grep.fullname grep.patterntype grep.extendedregexp "
     "diff.renames diff.renamelimit diff.algorithm diff.context diff.interhunkcontext diff.colormoved "
     "diff.colormovedws diff.indentheuristic diff.mnemonicprefix diff.wserrorhighlight fetch.output "
     "merge.stat merge.verbosity rebase.stat i18n.logoutputencoding"},
    // `git worktree remove` deletes the files that status does not show.
    {listed_values, "status.showuntrackedfiles", "normal all true"},

    // How commits are made and joined.
    {any_value,
     "user.name user.email author.name author.email committer.name committer.email commit.cleanup "
     "commit.verbose commit.status i18n.commitencoding pull.rebase pull.ff merge.ff merge.log merge.renames "
     "merge.renamelimit merge.conflictstyle merge.autostash rebase.autostash rebase.autosquash "
     "rebase.abbreviatecommands rerere.enabled rerere.autoupdate branch.NAME.rebase branch.autosetupmerge "
     "branch.autosetuprebase worktree.guessremote push.autosetupremote"},
    {listed_values, "commit.gpgsign tag.gpgsign", off},
    {comment_sign, "core.commentchar core.commentstring"},
    {merge_options, "branch.NAME.mergeoptions",
     "--ff --no-ff --ff-only --squash --commit --no-commit --no-edit --log --no-log"},

    // Other tools' notes.
    {any_value,
     "branch.NAME.description branch.NAME.vscode-merge-base branch.NAME.gh-merge-base "
     "branch.NAME.github-pr-owner-number branch.NAME.github-pr-base-branch remote.NAME.gh-resolved"},
    {listed_values, "lfs.NAME.access", "none basic"},
    {any_value, "lfs.NAME.locksverify"},

    // Submodules. An update that starts with ! is a command.
    {any_value, "submodule.active submodule.NAME.active submodule.NAME.branch submodule.NAME.shallow"},
    {listed_values, "submodule.NAME.update", "checkout rebase merge none"},
    {listed_values, "submodule.alternatelocation", "superproject no"},
    {listed_values, "submodule.alternateerrorstrategy", "ignore info die"},
    {submodule_address, "submodule.NAME.url"},

    // Where data goes, and what comes back.
    {remote_address, "remote.NAME.url remote.NAME.pushurl"},
    {fetch_refspec, "remote.NAME.fetch"},
    {mirror, "remote.NAME.mirror"},
    {upstream, "branch.NAME.remote"},
    {push_target, "branch.NAME.pushremote remote.pushdefault"},
    {merged_branch, "branch.NAME.merge"},
    {listed_values, "remote.NAME.tagopt", "--tags --no-tags"},
    {any_value, "remote.NAME.followremotehead"},
    {listed_values, "push.default", "simple current nothing"},
    // With these, even `git status` can fetch.
    {when_new, "extensions.partialclone remote.NAME.promisor remote.NAME.partialclonefilter"},
    {when_new, "core.sharedrepository", "0 1 2 false true umask group all"},

    // Their other values delete, send or run something.
    {cautious, "gc.auto maintenance.auto fetch.prune remote.NAME.prune push.followtags core.fsmonitor", off},
    {cautious, "core.logallrefupdates", "true yes on 1 always"},
    {cautious, "extensions.worktreeconfig receive.denynonfastforwards transfer.fsckobjects", on},
});

}  // namespace

const GitKeyRule* rule_for(const GitSetting& setting) {
    const std::string section = concat(setting.section, setting.subsection ? ".NAME." : ".");
    const auto* found = std::ranges::find_if(rules, [&](const GitKeyRule& rule) {
        const std::vector<std::string_view> keys = split(rule.keys, ' ');
        return contains(keys, section + setting.key) || contains(keys, section + "*");
    });
    return found != rules.end() ? found : nullptr;
}

}  // namespace cordon
