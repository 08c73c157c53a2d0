"""What programs expect of any machine."""

import json
import os

import pytest


def test_var_tmp_is_private_unless_a_rule_names_it(user):
    name = f"/var/tmp/{user.folder.name}"
    user.works(f"echo x > {name}; test $(stat -c %a /var/tmp) = 1777")
    user.works(f"test ! -e {name}")
    assert not os.path.exists(name)
    user.works(f"echo x > {name}", "--allow-write", "/var/tmp")
    user.host(f"rm {name}")


def test_the_runtime_folder_is_private_whether_or_not_the_user_has_one(anywhere):
    script = 'test -z "$(ls -A "$XDG_RUNTIME_DIR")"; touch "$XDG_RUNTIME_DIR/f"; stat -c %a:%u "$XDG_RUNTIME_DIR"'
    assert anywhere.works(script) == anywhere.works("echo 700:$(id -u)")
    if "XDG_RUNTIME_DIR" not in anywhere.env:
        anywhere.env["XDG_RUNTIME_DIR"] = anywhere.host(f"mktemp -d -p {anywhere.folder}")
    anywhere.host('touch "$XDG_RUNTIME_DIR/hosts"')
    assert anywhere.works(script).startswith("700:")
    anywhere.host('test ! -e "$XDG_RUNTIME_DIR/f"')


def test_a_runtime_folder_that_is_granted_stays_the_hosts(user):
    user.env["XDG_RUNTIME_DIR"] = user.host(f"mktemp -d -p {user.folder}")
    user.works('touch "$XDG_RUNTIME_DIR/f"', "--allow-write", user.env["XDG_RUNTIME_DIR"])
    user.host('test -e "$XDG_RUNTIME_DIR/f"')


def test_the_package_database_and_the_sizes_of_the_machine_read_as_outside(native):
    script = "dpkg-query -W bash; dpkg -S /bin/sh; ls /sys/fs/cgroup /sys/kernel/mm; nproc"
    assert native.works(script) == native.host(script)
    native.fails("touch /var/lib/dpkg/x")
    native.fails("cat /var/lib/dpkg/status", "--deny-read", "/var/lib/dpkg")


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_user_from_a_directory_service_has_a_name(user, backend):
    """nss_wrapper stands in for LDAP: it answers outside, and is out of reach inside."""
    passwd = user.put(user.folder / "passwd", f"ldap:x:4242:4243:From LDAP:{user.home}:/bin/bash\n")
    group = user.put(user.folder / "group", "staff4243:x:4243:\n")
    user.wrapper = [*user.become(), "unshare", "--map-user=4242", "--map-group=4243", "env",
                    "LD_PRELOAD=libnss_wrapper.so", f"NSS_WRAPPER_PASSWD={passwd}", f"NSS_WRAPPER_GROUP={group}"]
    flags = ("--backend", backend, *user.policy(env={"withhold": ["LD_PRELOAD", "NSS_WRAPPER_*"]}))
    assert user.works("id -un; id -gn; id -un 0; touch ~ldap/.a; test -e ~/.a", *flags).split() == [
        "ldap", "staff4243", "root"]


def test_a_refused_call_fails_as_it_does_for_an_ordinary_user(native):
    native.put("calls.py", """
import errno, os
open("own", "w").close()
for call in ("open('/etc/new', 'w')", "open('/etc/hostname', 'a')", "os.mkdir('/usr/new')", "os.unlink('/etc/passwd')",
             "os.symlink('a', '/usr/new')", "os.rename('/etc/passwd', '/etc/new')", "os.truncate('/etc/passwd', 0)",
             "os.chmod('/etc/group', 0o600)", "os.utime('/etc/group')", "os.utime('/etc/group', (1, 1))",
             "os.chown('own', 0, 0)", "os.chown('own', -1, 12345)", "os.fchown(os.open('own', os.O_WRONLY), 1, 1)",
             "os.setuid(0)", "os.setgid(12345)", "os.seteuid(1)", "os.setreuid(1, -1)", "os.setresgid(-1, -1, 1)",
             "os.setgroups([0])", "os.setuid(os.getuid())", "os.setregid(-1, os.getgid())"):
    try:
        eval(call)
        print(call, "works")
    except OSError as failure:
        print(call, errno.errorcode[failure.errno])
""")
    outside = native.host("python3 calls.py")
    assert outside.count("works") == 2
    assert native.works("python3 calls.py").splitlines() == outside.splitlines()


def test_runs_do_not_share_a_process_number(slow_box):
    assert len({slow_box.works("echo $$") for _ in range(4)}) >= 3


def test_shims_find_their_manager_and_its_versions(native):
    native.host("""cd; mkdir -p .any/shims .any/versions/1/bin .local/share/mise/{shims,installs/x/1} .tools/bin
        cp /bin/echo .any/versions/1/bin; echo s3cret | tee .any/login > .any/versions/1/.npmrc
        printf '#!/bin/sh\\nexec ~/.any/versions/1/bin/echo "$@"' > .any/shims/one
        cp /bin/echo .local/share/mise/installs/x/1; ln -s ~/.tools/bin/mise .local/share/mise/shims/two
        printf '#!/bin/sh\\nexec ~/.local/share/mise/installs/x/1/echo "$@"' > .tools/bin/mise
        chmod +x .any/shims/one .tools/bin/mise""")
    native.env["PATH"] = f"{native.home}/.any/shims:{native.home}/.local/share/mise/shims:/usr/bin:/bin"
    assert native.works("one 1; two 2; mkdir -p ~/.local/state/mise") == "1\n2"
    native.allows_only([], [f"cat {native.home}/.any/login", "cat ~/.any/versions/1/.npmrc",
                            "touch ~/.any/versions/1/x"])


def test_a_shim_opens_nothing_but_a_program(user):
    user.host("cd; mkdir -p .any/shims .keys/bin; echo s3cret > .keys/bin/key; ln -s ~/.keys/bin/key .any/shims/a")
    user.env["PATH"] = f"{user.home}/.any/shims:/usr/bin:/bin"
    user.fails("cat ~/.keys/bin/key")
    user.host("chmod +x ~/.keys/bin/key")
    assert user.works("cat ~/.keys/bin/key") == "s3cret"


def test_downloaded_browsers_are_found_and_their_profiles_are_not(native):
    native.host("cd; mkdir -p .cache/ms-playwright/{chromium-1200,mcp-chrome} .cache/puppeteer/chrome/linux-140;"
                "cp /bin/echo .cache/ms-playwright/chromium-1200/chrome;"
                "cp /bin/echo .cache/puppeteer/chrome/linux-140;"
                "echo s3cret > .cache/ms-playwright/mcp-chrome/Cookies")
    native.allows_only(["$PLAYWRIGHT_BROWSERS_PATH/chromium-1200/chrome", "$PUPPETEER_CACHE_DIR/chrome/linux-140/echo",
                       "mkdir $PLAYWRIGHT_BROWSERS_PATH/chromium-1300"],
                       [f"cat {native.home}/.cache/ms-playwright/mcp-chrome/Cookies",
                       "touch $PLAYWRIGHT_BROWSERS_PATH/chromium-1200/x"])
    assert not (native.home / ".cache/ms-playwright/chromium-1300").exists()


def test_the_helper_alone_is_lent_none_of_the_hosts_scratch_folders(user):
    allowed = json.loads(user.host(f"{user.cordon} policy show --helper"))["filesystem"]["allow"]
    paths = [each["path"] for each in allowed]
    assert "/tmp" in paths and not [path for path in paths if path.startswith(("/var/tmp", "/run"))]
