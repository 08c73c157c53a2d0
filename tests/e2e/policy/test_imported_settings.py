"""Other tools' settings mean what they mean there, and a project's can ask for less than the user's own."""

import pytest
from denials import FORBIDDEN, Attempt
from machine import NEW_REPOSITORY

PROJECTS, USERS = ".claude/settings.json", "../.claude/settings.json"


def claude(machine, path=PROJECTS, sandbox=None, **permissions):
    return ["--settings", machine.put(path, {"sandbox": {"enabled": True, **(sandbox or {})},
                                             "permissions": permissions})]


def verdict(machine, flags, line):
    return machine.run([machine.cordon, "check", *flags, "-c", line]).stdout.split()[0]


@pytest.fixture(params=["claude", "srt"])
def both(request, user):
    """Gives the flags for the same keys in a project's file, and in the user's."""
    def flags(**keys):
        content = {"sandbox": keys} if request.param == "claude" else {"filesystem": {"allowWrite": ["."]}, **keys}
        paths = (PROJECTS, USERS) if request.param == "claude" else ("srt.json", "../srt.json")
        return [["--settings", user.put(path, content)] for path in paths]
    return flags


def test_a_projects_settings_choose_no_program(user, both):
    script = user.put("../bin/bwrap", f'#!/bin/sh\n: > {user.home}/ran\nexec /usr/bin/bwrap "$@"\n', 0o755)
    projects, users = both(bwrapPath=script)
    assert '"bwrapPath" is ignored in a project' in user.sh("true", *projects).stderr
    assert not (user.home / "ran").exists()
    user.works("true", *users)
    assert (user.home / "ran").exists()


def test_a_link_or_a_subfolder_does_not_make_them_the_users(user):
    script = user.put("../bin/bwrap", f"#!/bin/sh\n: > {user.home}/ran\n", 0o755)
    claude(user, sandbox={"bwrapPath": script})
    user.host(f"mkdir sub; ln -s {user.work}/{PROJECTS} ../linked.json")
    user.works("true", "--settings", "~/linked.json")
    user.works("true", "--settings", f"../{PROJECTS}", cwd=user.work / "sub")
    above = user.put("srt.json", {"filesystem": {}, "bwrapPath": script})
    user.works("true", "--settings", above, cwd=user.work / "sub")
    assert not (user.home / "ran").exists()


def test_a_projects_settings_open_no_device_however_it_is_spelt(user, both):
    projects, users = both(filesystem={"allowRead": ["/dev/kmsg"], "allowWrite": [{"base64": "fi9vdCo="}]})
    user.host("mkdir ../other")
    user.allows_only(["true"], ["stat /dev/kmsg", "touch ~/other/f"], *projects)
    user.works("test -c /dev/kmsg && touch ~/other/f", *users)


def test_a_projects_settings_open_no_socket(user, both):
    server = user.start(["python3", "-c", "import socket, time; s = socket.socket(1); s.bind('../d.sock');"
                         "s.listen(); print(flush=True); time.sleep(300)"])
    server.stdout.readline()
    connect = "python3 -c 'import socket; socket.socket(1).connect(\"../d.sock\")'"
    projects, users = both(network={"allowUnixSockets": ["~/d.sock"]})
    assert "PermissionError" in user.fails(connect, *projects).stderr
    user.works(connect, *users)


def test_a_projects_settings_place_no_secret_and_open_no_tls(user, both, net):
    user.env["KEY"] = "s3cret-s3cret"
    projects, users = both(network={"allowedDomains": ["ok.test"], "tlsTerminate": {}},
                           credentials={"envVars": [{"name": "KEY", "mode": "mask", "injectHosts": ["ok.test"]}]})
    script = 'echo "${KEY:+key} ${SSL_CERT_FILE:+tls}"'
    assert (user.works(script, *projects), user.works(script, *users)) == ("", "key tls")
    projects, users = both(network={"allowedDomains": ["ok.test"], "denyWrite": ["ok.test"]})
    assert "move the file out of the project" in user.refuses(*projects)
    user.works("true", *users)


def test_claudes_denials_count_with_its_path_syntax(user):
    user.host("mkdir -p a/b secrets 'x$y' ../keys; for f in .env a/.env a/b/k.pem secrets/s top a/top 'x$y/f' "
              "../keys/id ../abs fixed; do echo 1 > $f; done")
    flags = claude(user, deny=["Read(./.env)", "Read(*.pem)", "Read(./secrets/**)", "Read(/top)", "Read(x$y/*)",
                               "Read(~/keys/**)", f"Read(/{user.home}/abs)", "Edit(fixed)", "Bash(cat:*)", "Read"])
    user.allows_only(["cat a/.env", "cat a/top", "cat fixed", "touch new"],
                     ["cat .env", "cat a/b/k.pem", "cat secrets/s", "cat top", "cat 'x$y/f'", "cat ~/keys/id",
                      "cat ~/abs", "echo > fixed", "echo > a/fixed"], *flags)
    user.allows_only(["cat top"], ["cat ../.env", "cat ../top", "cat .env"], *flags, cwd=user.work / "a")


def test_a_denial_for_the_whole_disk_holds_and_one_for_devices_is_no_obstacle(user):
    user.host("mkdir ../other; echo 1 | tee .env ../other/.env ../other/f")
    flags = claude(user, deny=["Read(//**/.env)", "Edit(//dev/**)", "Read(//proc/*/environ)"])
    user.allows_only(["cat ~/other/f"], ["cat .env", "cat ~/other/.env"], *flags)


def test_claudes_allowances_count(user, net):
    user.host("mkdir ../docs ../lib ../other")
    flags = claude(user, allow=["Edit(~/lib/**)", "WebFetch(domain:*.ok.test)", "WebFetch(domain:*)", "Edit(**/*.ts)"],
                   deny=["WebFetch(domain:bad.ok.test)"], additionalDirectories=["../docs/"])
    user.allows_only(["touch ../docs/f", "touch ../lib/f", "curl -sf http://a.ok.test/"],
                     ["touch ../other/f", Attempt("curl -sSf http://bad.ok.test/", FORBIDDEN),
                      Attempt("curl -sSf http://no.test/", FORBIDDEN)], *flags)


def test_settings_as_people_write_them_are_read(user):
    user.host("echo 1 > key")
    flags = claude(user, sandbox={
        "excludedCommands": ["git * push", "a | b"], "allowLocalBinding": True, "denyRead": ["./key"],
        "allowedDomains": ["ok.test"], "filesystem": {"allowWrite": ["$TMPDIR"]},
        "network": {"httpProxyPort": None, "socksProxyPort": None}})
    done = user.sh('echo x > "${TMPDIR:?}/f"; cat "$TMPDIR/f" key', *flags)
    assert done.stdout == "x\n" and '"allowedDomains" is ignored, as it belongs in "sandbox.network"' in done.stderr


def test_excluded_commands_match_as_in_claude_code(user):
    flags = claude(user, USERS, {"excludedCommands": ["uname", "id *", "git * push", "date:*"],
                                 "allowUnsandboxedCommands": True})
    lines = ["uname", "id", "id -u", "git -C x push", "date -u", "uname -r", "idle", "git push", "git -m 'a push'"]
    shown = ["--policy", user.put("../shown.json", user.host(f"{user.cordon} policy show {' '.join(flags)}"))]
    for each in (flags, shown):
        assert [line for line in lines if verdict(user, each, line) == "excluded"] == lines[:5]


def test_a_commit_in_a_worktree_works_under_claudes_settings(user):
    user.host(f"{NEW_REPOSITORY}; git worktree add -q ../tree")
    user.allows_only(["git commit -q --allow-empty -m b"], ["touch ../project/f", "touch ../project/.git/hooks/x"],
                     *claude(user, "../tree/.claude/settings.json"), cwd=user.home / "tree")
