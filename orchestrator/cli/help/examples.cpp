// The examples of --help and the man page. tests/e2e/test_manual.py runs them, in the order of the
// subcommands.
#include "orchestrator/cli/help/help.hpp"
#include "proto/base/text.hpp"

namespace cordon::cli::help {
namespace {

// Each heading is a subcommand, and the first is cordon itself.
constexpr std::string_view all = R"([cordon]
cordon agent claude
cordon run -- make test
cordon run --allow-host github.com -- git pull
cordon doctor
cordon run --help
[cordon run]
cordon run -- make test
cordon run --allow-host github.com --allow-host '*.githubusercontent.com' -- git pull
cordon run --policy read-only -c 'grep -r TODO . | wc -l'
cordon run --allow-write ../out --deny-read '**/.env' --timeout 5m -- npm run build
cordon run --image node:22 -- npm test
cordon run --allow-read data --wasm count.wasm data/words.txt
[cordon agent]
cordon agent claude
cordon agent --allow-host github.com codex exec 'make the tests pass'
cordon agent --list
[cordon check]
cordon check -- make test
cordon check --policy policy.json --json -c 'git push --force'
[cordon explain]
cordon explain write Makefile
cordon explain --allow-host '*.github.com' connect api.github.com:443
[cordon learn]
cordon learn -- make > policy.json
cordon learn --policy policy.json -- make test
[cordon checkpoint]
cordon checkpoint tidy
[cordon history]
cordon run -c 'echo more >> notes.txt'
cordon history
[cordon diff]
cordon diff
cordon diff --stat
[cordon undo]
cordon run -- rm Makefile
cordon undo --dry-run
cordon undo --path Makefile
[cordon redo]
cordon run -- touch more.txt
cordon undo
cordon redo
[cordon review]
cordon run -c 'mkdir -p .vscode; echo {} | tee .mcp.json .vscode/tasks.json'
cordon review
[cordon approve]
cordon approve --yes .mcp.json
[cordon discard]
cordon discard
[cordon allow]
cordon allow host @pypi
cordon allow --global read /usr/share/doc
cordon allow --list
[cordon watch]
cordon watch
[cordon home]
cordon home --all
cordon home --clear
[cordon policy show]
cordon policy show --policy read-only
sandbox-helper -- make 3< <(cordon policy show --helper)
[cordon policy check]
cordon policy check policy.json
cordon policy check ~/.srt-settings.json
[cordon open]
cordon open web --idle 30m --allow-host github.com
cordon run --in web -- make
[cordon update]
cordon update web --allow-host api.github.com --deny-host github.com
[cordon close]
cordon close web
[cordon ps]
cordon ps --json
[cordon status]
cordon status
[cordon mcp]
cordon mcp --allow-host api.github.com --deny-read '**/.env'
[cordon tool keygen]
cordon tool keygen
[cordon tool sign]
cordon tool sign manifest.json > signed.json
[cordon tool install]
cordon tool install --yes signed.json
cordon run --tool changelog -- python3 docs/changelog.py
[cordon tool list]
cordon tool list
[cordon tool revoke]
cordon tool revoke changelog
[cordon secret set]
gh auth token | cordon secret set GITHUB_TOKEN
[cordon secret list]
cordon secret list
[cordon secret remove]
cordon secret remove GITHUB_TOKEN
[cordon token create]
token=$(cordon token create --allow-host github.com --ttl 8h)
CORDON_TOKEN=$token cordon run -- git pull
[cordon token list]
cordon token list
[cordon token revoke]
cordon token revoke "$id"
[cordon log]
cordon log -n 20
[cordon doctor]
cordon doctor
cordon doctor --apparmor-profile > cordon.profile
[cordon service install]
cordon service install
[cordon service uninstall]
cordon service uninstall
)";

}  // namespace

std::vector<std::string_view> examples(const Command& command) {
    std::vector<std::string_view> lines;
    bool is_its_own = false;
    for (const std::string_view line : split(all, '\n')) {
        if (line.starts_with('[')) {
            is_its_own = line == concat("[", command.path, "]");
        } else if (is_its_own) {
            lines.push_back(line);
        }
    }
    if (!lines.empty()) return lines;
    for (const Command& subcommand : command.subcommands) {
        if (const auto own = examples(subcommand); !own.empty()) lines.push_back(own.front());
    }
    return lines;
}

}  // namespace cordon::cli::help
