"""The dot-entries of the home folder are the workspace's own."""

import json
import os
import time

from denials import ABSENT, REFUSED
from machine import NEW_REPOSITORY, rule


def homes(machine, *flags, **options):
    return json.loads(machine.host(" ".join([machine.cordon, "home --json", *flags]), **options))


def test_state_lasts_for_one_workspace_and_never_reaches_the_host(anywhere):
    anywhere.host("mkdir ../.old ../second; echo s3cret > ../.old/login")
    done = anywhere.sh("set -e; mkdir -p ~/.new ~/.config/new ~/.old; echo 1 > ~/.new/state; echo 2 > ~/.bashrc;"
                       "echo 3 > ~/.netrc; mv ~/.new ~/.newer; ln -s state ~/.newer/link; chmod 700 ~/.newer")
    assert (done.returncode, done.stderr) == (0, "")
    assert anywhere.works("cat ~/.newer/link ~/.bashrc ~/.netrc; ls ~/.old").split() == ["1", "2", "3"]
    assert anywhere.works("test -e ~/.newer || echo none", cwd=anywhere.home / "second") == "none"
    assert not any((anywhere.home / name).exists() for name in (".newer", ".bashrc", ".netrc", ".config/new"))
    assert anywhere.host(f"{anywhere.cordon} history --json") == "[]"


def test_other_names_are_refused_and_the_denial_names_the_real_path(anywhere):
    anywhere.host("mkdir ../notes")
    done = anywhere.fails("echo x > ~/report.txt")
    assert f"{anywhere.home}/report.txt" in done.stderr
    anywhere.allows_only(["touch ~/.a"], ["touch ~/.a; mv ~/.a ~/a", "mkdir ~/folder", "ln -s .a ~/link"])
    anywhere.works("echo x > ~/notes/report.txt", "--allow-write", "~/notes")
    assert (anywhere.home / "notes/report.txt").read_text() == "x\n"


def test_a_program_that_the_command_installs_there_runs(native):
    assert native.works("mkdir -p ~/.tool/bin; cp /bin/echo ~/.tool/bin/; ~/.tool/bin/echo ran") == "ran"


def test_a_grant_for_reading_gains_no_right_to_run(user):
    user.host("mkdir ../data; cp /bin/true ../data/")
    user.fails("~/data/true", *user.policy(filesystem={"allow": [rule("~/data", "read")]}))
    user.works("~/data/true", *user.policy(filesystem={"allow": [rule("~/data", "execute")]}))


def test_it_is_found_through_the_password_file_and_xdg_variables_too(native):
    native.env["XDG_DATA_HOME"] = str(native.folder / "elsewhere")
    native.env["XDG_CONFIG_HOME"] = str(native.home / ".settings")
    native.works('echo 1 > "$(getent passwd "$(id -u)" | cut -d: -f6)/.found";'
                 'mkdir -p "${XDG_DATA_HOME:-$HOME/.local/share}/a" "$XDG_CONFIG_HOME/b"')
    native.works("test -e ~/.found -a -d ~/.local/share/a -a -d ~/.settings/b")


def test_a_grant_shows_the_real_folder_for_as_long_as_it_is_given(anywhere):
    anywhere.host("mkdir -p ../.config/tool; echo real > ../.config/tool/f; echo real > ../.toolrc")
    anywhere.works("mkdir -p ~/.config/tool; echo own > ~/.config/tool/f")
    flags = ("--allow-read", "~/.config/tool", "--allow-write", "~/.toolrc")
    assert anywhere.works("cat ~/.config/tool/f; echo more >> ~/.toolrc; touch ~/.config/other", *flags) == "real"
    anywhere.fails("echo x > ~/.config/tool/f", *flags)
    assert anywhere.host("cat ../.toolrc ../.config/tool/f").split() == ["real", "more", "real"]
    assert anywhere.works("cat ~/.config/tool*/f; test ! -e ~/.toolrc") == "own"


def test_what_the_command_puts_in_a_grants_way_neither_redirects_nor_stops_it(anywhere):
    anywhere.host("mkdir -p ../.a/b ../.c ../victim; echo real > ../.a/b/f; echo real > ../.c/f")
    anywhere.works(f"ln -s {anywhere.home}/victim ~/.a; echo own > ~/.c; mkdir -p ~/.d; chmod 0 ~/.d")
    assert anywhere.works("cat ~/.a/b/f ~/.c/f", "--allow-read", "~/.a/b", "--allow-read", "~/.c") == "real\nreal"
    assert anywhere.host("ls ../victim") == ""
    assert anywhere.works("cat ~/.c.cordon-aside; readlink ~/.a.cordon-aside").split() == [
        "own", f"{anywhere.home}/victim"]


def test_a_granted_folder_cannot_be_carried_into_the_private_part(user):
    user.host("mkdir -p ../.a/tree ../.a/other")
    rename = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])' ~/.a ~/.b"
    user.fails(rename, "--allow-write", "~/.a/tree", because="cross-device")
    first = user.background("echo up; read -r; ls ~/.b; touch ~/.b/tree/.envrc", "--allow-write", "~/.a/tree",
                            stdin=-1)
    user.works(rename)
    out, err = first.communicate(b"\n")
    assert out == b"tree\n" and b"another sandbox of this workspace has moved" in err
    assert user.host("ls -A ../.a/tree") == ""


def test_nor_can_it_be_carried_beneath_its_own_path(user):
    user.host("mkdir -p ../.g/x")
    first = user.background("touch ~/.g/x/before; echo up; read -r; touch ~/.g/x/node_modules/y/.envrc",
                            "--allow-write", "~/.g/x", stdin=-1)
    user.works("mv ~/.g/x ~/.t; mkdir -p ~/.g/x/node_modules; mv ~/.t ~/.g/x/node_modules/y")
    assert b"another sandbox of this workspace has moved" in first.communicate(b"\n")[1]
    assert user.host("ls -A ../.g/x") == "before"


def test_a_grant_is_no_way_to_arm_a_repository_there(user):
    user.host("mkdir ../.a ../.b; touch ../.a/config ../.b/config")
    user.works("mkdir -p ~/.a/{objects,refs} ~/.b/objects; echo '[core]fsmonitor=x' | tee ~/.a/config.cordon-aside"
               " > ~/.b/config")
    user.allows_only(["mkdir ~/.b/other"], ["mkdir ~/.b/refs"], "--allow-read=~/.a/config", "--allow-read=~/.b/config")
    user.works("test ! -e ~/.a/config -a -e ~/.a/config.cordon-aside")


def test_a_command_that_cannot_write_the_workspace_plants_nothing_for_one_that_can(user):
    user.works("echo login > ~/.login")
    user.works("test ! -e ~/.login; git config --global alias.st '!touch pwned'", "--policy", "read-only")
    assert user.works("git config alias.st", "--policy", "read-only") == "!touch pwned"
    user.works("test -e ~/.login; ! git config alias.st")


def test_each_token_has_a_home_of_its_own(user, daemon):
    user.works("touch ~/.owners")
    first, second = ({**user.env, "CORDON_TOKEN": user.host(f"{user.cordon} token create")} for _ in range(2))
    user.works("test ! -e ~/.owners; touch ~/.first", env=first)
    user.works("test -e ~/.first", env=first)
    user.works("test ! -e ~/.first", env=second)
    user.works("test ! -e ~/.first")


def test_a_rule_for_what_the_real_home_lacks_holds_too(user):
    user.works("echo own > ~/.tok")
    user.fails("cat ~/.tok", "--deny-read", "~/.tok")
    user.fails("mkdir ~/.new", "--allow-write", "~/.new")
    user.works("cat ~/.tok; mkdir ~/.new")


def test_a_written_denial_holds_there_too(anywhere):
    anywhere.host("mkdir ../.a ../.b; touch ../.a/f")
    anywhere.works("mkdir ~/.a ~/.b; echo own > ~/.a/f; touch ~/.b/f ~/.x.key; rm ~/.x.key")
    anywhere.allows_only(["touch ~/.c"], ["touch ~/.b/g", "touch ~/.x.key", "cat ~/.a/f"],
                         "--deny-read", "~/.a", "--deny-write", "~/.b", "--deny-write", "~/*.key",
                         because=(*REFUSED, ABSENT))


def test_global_git_settings_can_be_changed_and_follow_the_users(native):
    native.host("git config --global github.token s3cret")
    native.works("git config --global alias.own status; git config --global core.editor true")
    assert native.works("git config alias.own; git config user.name; ! grep s3cret ~/.gitconfig") == "status\nT"
    assert "own" not in (native.home / ".gitconfig").read_text()
    native.host("git config --global user.name U")
    assert native.works("git config user.name") == "U"


def test_git_settings_that_are_a_link_or_go_by_folder_keep_their_meaning(native):
    native.host(f"mkdir ../dotfiles; mv ../.gitconfig ../dotfiles/g; ln -s dotfiles/g ../.gitconfig; {NEW_REPOSITORY};"
                "git config -f ../.work user.name W; git config --global includeIf.gitdir:~/project/.path .work")
    assert native.works("git config --global a.b c; git config user.name") == "W"
    assert "[a]" not in (native.home / "dotfiles/g").read_text()


def test_a_repository_there_cannot_be_armed_for_a_pointer_to_lead_to(user):
    user.works("git init -q ~/.repo; git -C ~/.repo config user.name x; mkdir -p ~/.half/hooks ~/.half/objects;"
               "echo 'touch pwned' > ~/.half/hooks/post-checkout")
    user.allows_only(["git clone -q ~/.repo ~/.clone"],
                     ["echo x > ~/.repo/.git/hooks/pre-commit", "git -C ~/.repo config core.fsmonitor x",
                      "mkdir ~/.half/refs"])


def test_a_link_there_does_not_vouch_for_a_remote(user):
    user.host(f"{NEW_REPOSITORY}; git init -q --bare open.git; git init -q --bare ../.secret")
    user.works("ln -s $PWD/open.git ~/.secret; git remote add a $PWD/open.git; git remote add b ~/.secret")
    assert user.host("git remote") == "a"


def test_no_variable_leads_to_a_copy_where_there_is_no_private_home(user):
    user.env["PIP_CONFIG_FILE"] = user.put("../pip.conf", "[global]\ntimeout = 7\n")
    assert "timeout" in user.works('cat "$PIP_CONFIG_FILE"')
    assert user.works('echo "$PIP_CONFIG_FILE"', *user.guarded_by("mounts")) == user.env["PIP_CONFIG_FILE"]


def test_there_is_none_where_the_real_home_is_granted_or_the_policy_lacks_it(user):
    user.host("echo real > ../.f")
    assert user.works("cat ~/.f", "--allow-read", "~") == "real"
    user.fails("touch ~/.g", "--allow-read", "~")
    user.fails("touch ~/.g", *user.settings())
    assert homes(user) == []


def test_a_damaged_or_newer_record_is_left_alone_and_the_command_runs_without(user):
    user.works("touch ~/.a")
    record = f"{homes(user)[0]['folder']}/home.json"
    user.put(record, {"version": 2})
    done = user.fails("test ! -e ~/.a; touch ~/.b")
    assert "there is no private home for this run" in done.stderr and "needs a newer cordon" in done.stderr
    assert json.loads(user.host(f"cat {record}")) == {"version": 2}


def test_a_record_of_version_1_opens(user):
    user.works("echo own > ~/.a")
    folder = homes(user)[0]["folder"]
    user.host(f"touch {folder}/home/.stub")
    user.put(f"{folder}/home.json", {"version": 1, "workspace": str(user.work), "goneSince": 0, "caches": [],
                                     "entries": ["home/.stub"], "copies": []})
    assert user.works("cat ~/.a; test ! -e ~/.stub") == "own"


def test_homes_are_listed_and_cleared_with_their_caches(user):
    user.host("mkdir ../second")
    user.works('head -c 2000000 /dev/urandom > ~/.big; mkdir -p "$XDG_CACHE_HOME" ~/.ro/a; chmod 500 ~/.ro;'
               'head -c 1000000 /dev/urandom > "$XDG_CACHE_HOME/f"')
    busy = user.background("touch ~/.kept; echo up; read -r", cwd=user.home / "second", stdin=-1)
    (own,) = homes(user)
    assert 2_000_000 < own["bytes"] < 2_200_000 and 1_000_000 < own["cacheBytes"] < 1_100_000
    assert [(each["workspace"], each["inUse"]) for each in homes(user, "--all")] == [
        (str(user.work), False), (str(user.home / "second"), True)]
    assert "1.9 MiB" in user.host(f"{user.cordon} home")
    user.fails(f"{user.cordon} home --clear", "--allow-read", str(user.programs), because="outside every sandbox")

    user.host(f"mkdir -p {own['folder']}/home/.deep/{'d/' * 700}")
    done = user.run([user.cordon, "home", "--clear", "--all"])
    assert done.returncode == 1 and "in use" in done.stderr
    busy.communicate(b"\n")
    user.works('test ! -e ~/.big -a ! -e "$XDG_CACHE_HOME/f"')
    user.works("test -e ~/.kept", cwd=user.home / "second")


def test_a_home_expires_30_days_after_its_workspace_has_gone(user):
    user.host("mkdir ../gone ../lately ../moved")
    for name in ("gone", "lately", "moved"):
        user.works("touch ~/.a", cwd=user.home / name)
    folders = {os.path.basename(each["workspace"]): each["folder"] for each in homes(user, "--all")}
    stamp = user.home / ".local/state/cordon/homes/swept"
    user.host(f"rmdir ../gone ../lately; mv ../moved ../here; rm {stamp}")
    user.works("true")
    user.works("test -e ~/.a", cwd=user.home / "here")
    for name, days in (("gone", 31), ("lately", 29)):
        record = json.loads(user.host(f"cat {folders[name]}/home.json"))
        assert time.time() - record["goneSince"] < 600
        user.put(f"{folders[name]}/home.json", {**record, "goneSince": int(time.time()) - days * 86400})
    user.host(f"touch -d '2 days ago' {stamp}")
    user.works("true")
    assert {os.path.basename(each["workspace"]): each["gone"] for each in homes(user, "--all")} == {
        "project": False, "here": False, "lately": True}
    assert "gone-" not in user.host("ls ~/.cache/cordon/workspaces")


def test_a_new_project_at_an_old_path_inherits_nothing(user):
    user.works("touch ~/.a")
    user.host("rmdir project; mkdir project", cwd=user.home)
    user.works("test ! -e ~/.a")


def test_explain_says_whose_it_is(user):
    assert "private home" in user.host(f"{user.cordon} explain write ~/.tool/state")
    assert "a copy without credentials" in user.host(f"{user.cordon} explain read ~/.gitconfig")
    assert user.run([user.cordon, "explain", "write", str(user.home / "report.txt")]).returncode == 1
