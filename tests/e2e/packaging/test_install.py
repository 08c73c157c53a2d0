"""The four ways to install. Each goes into a folder of the tests' own, and is used from outside the checkout."""

import gzip
import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from machine import CHECKOUT, NEW_REPOSITORY
from usage import examples, help_texts, options

HELPER = Path(os.environ["CORDON_PROGRAMS"].split(":")[2])
BUILD = HELPER.parents[1]
MAN_PAGES = ["cordon", "cordon-shell", "cordond", "sandbox-helper", "cordon-policy"]


def output(*argv, **more):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **more).stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def by_meson(scratch):
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", scratch / "by-meson", umask=0o022)
    return next((scratch / "by-meson").rglob("bin/cordon")).parents[1]


@pytest.fixture(scope="module")
def by_dev(scratch):
    output(CHECKOUT / "tools/install", BUILD, "my prefix & 100%", cwd=scratch, umask=0o077)
    return scratch / "my prefix & 100%"


@pytest.fixture(scope="module")
def packages(scratch):
    return output(CHECKOUT / "tools/package", BUILD, scratch, umask=0o077).splitlines()


@pytest.fixture(scope="module")
def package(packages):
    return packages[1]


@pytest.fixture(scope="module")
def by_tarball(scratch, packages):
    output("tar", "-C", scratch, "-xf", packages[0], umask=0o077)
    output(scratch / Path(packages[0]).name.removesuffix(".tar.gz") / "install.sh", "--prefix", scratch / "by-tarball")
    return scratch / "by-tarball"


@pytest.fixture(scope="module")
def by_dpkg(scratch, package):
    output("dpkg-deb", "--extract", package, scratch / "by-dpkg")
    return scratch / "by-dpkg/usr"


@pytest.fixture(params=["by_meson", "by_dev", "by_dpkg", "by_tarball"])
def prefix(request):
    return request.getfixturevalue(request.param)


def man(prefix, page):
    done = subprocess.run(["man", "--warnings", "-M", prefix / "share/man", page], capture_output=True, text=True,
                          env={"PATH": "/usr/bin:/bin", "MANWIDTH": "200", "LANG": "C.UTF-8"}, check=True)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.refusing
def test_an_installation_confines_a_build(user, prefix):
    user.programs, user.cordon = prefix / "bin", str(prefix / "bin/cordon")
    user.put("m.c", "int main() {}")
    user.host(f"echo s > ~/secret; {NEW_REPOSITORY}")
    user.allows_only(["make m && ./m && git add m.c && git commit -qm m"],
                     ["cat ~/secret", "touch ~/new", "touch .git/hooks/pre-commit"])
    assert user.works("cat ~/secret", "--allow-read", "../secret") == "s"
    doctor = json.loads(user.run([user.cordon, "doctor", "--json"]).stdout)
    digest = hashlib.sha256(HELPER.read_bytes()).hexdigest()
    assert doctor["helper"] == {"path": str(prefix / "bin/sandbox-helper"), "sha256": digest, "recordedSha256": digest}
    assert doctor["backend"] == "bwrap"


def test_an_installed_daemon_keeps_a_sandbox(user, prefix, unstarted_daemon):
    user.cordon, user.cordond = str(prefix / "bin/cordon"), str(prefix / "bin/cordond")
    unstarted_daemon.start()
    assert user.run([user.cordon, "open", "kept"]).returncode == 0
    user.works("echo kept > /tmp/a", "--in", "kept")
    assert user.works("cat /tmp/a", "--in", "kept") == "kept"


def test_an_installed_shell_is_a_link_and_starts_its_daemon(user, prefix):
    assert os.readlink(prefix / "bin/cordon-shell") == "cordon"
    user.env["SHELL"] = str(prefix / "bin/cordon-shell")
    assert user.host('"$SHELL" -c "echo kept > /tmp/a"; "$SHELL" "cat /tmp/a"; true') == "kept"


def test_an_installation_has_its_extras_and_all_can_read_them(prefix):
    names = {Path(file).name for file in files_in(prefix)}
    assert names >= {"cordond.service", "cordond.socket", "apparmor-profile", "policy.schema.json", "openrpc.json",
                     "cordon.py", "cordon.ts", "_cordon", "README.md"}
    assert (prefix / "share/bash-completion/completions/cordon").is_file()
    assert files_in(prefix / "share/doc/cordon/docs") == files_in(CHECKOUT / "docs")
    for path in prefix.rglob("*"):
        can_run = path.is_dir() or path.parent.name == "bin" or path.name == "uninstall.sh"
        assert path.stat().st_mode & 0o7777 == (0o755 if can_run else 0o644), path
    for page in MAN_PAGES:
        assert re.search(rf"NAME\n +{page} - \w", man(prefix, page))


def test_dev_installs_what_meson_does_and_names_its_own_prefix(by_meson, by_dev):
    for_removal = {"share/cordon/installed-files", "share/cordon/uninstall.sh"}
    assert files_in(by_dev) - for_removal == {re.sub("^lib/", "share/", file) for file in files_in(by_meson)}
    quoted = str(by_dev).replace("%", "%%")
    assert f'\nExecStart=":{quoted}/bin/cordond"\n' in (by_dev / "share/systemd/user/cordond.service").read_text()
    profile = output(by_dev / "bin/cordon", "doctor", "--apparmor-profile")
    assert (by_dev / "share/cordon/apparmor-profile").read_text() == profile


def test_the_man_pages_have_each_option_example_and_policy_key(by_meson):
    page = man(by_meson, "cordon")
    for words, text in help_texts(str(by_meson / "bin/cordon")).items():
        for wanted in (*options(text), *(examples(text) if words else [])):
            assert wanted in page, words
    page = man(by_meson, "cordon-policy")
    for key in json.loads((CHECKOUT / "policies/policy.schema.json").read_text())["properties"].keys() - {"$schema"}:
        assert key in page
    for name in MAN_PAGES:
        assert not re.search(r"\]\(|\|---|```", man(by_meson, name)), "Markdown is left"


def test_the_package_names_what_it_needs_and_what_it_holds(package, by_dpkg):
    needs = [each.split()[0] for each in output("dpkg-deb", "--field", package, "Depends").split(",")]
    assert {"bubblewrap", "libc6"} <= set(needs) and any(each.startswith("libssl3") for each in needs)
    assert not re.search(r"@\w+@", output("dpkg-deb", "--field", package))
    assert {line.split()[1] for line in output("dpkg-deb", "--contents", package).splitlines()} == {"root/root"}
    assert "\nExecStart=/usr/bin/cordond\n" in (by_dpkg / "lib/systemd/user/cordond.service").read_text()
    assert '"/usr/bin/cordon{,d}"' in (by_dpkg / "share/cordon/apparmor-profile").read_text()
    assert (by_dpkg / "share/zsh/vendor-completions/_cordon").is_file()

    notices = " ".join(file.name for file in (by_dpkg / "share/doc/cordon/licenses").iterdir()
                       if b"Copyright" in gzip.decompress(file.read_bytes()))
    commands = output("ninja", "-C", BUILD, "-t", "commands", "orchestrator/cordon", "orchestrator/cordond")
    linked = set(re.findall(r"/usr/\S+/(lib\w+)\.a\b", commands))
    assert "libcap" in linked
    for library in (*linked, "libboost", "libstdc++", "simdjson"):
        assert {"libc": "musl", "libcrypto": "libssl", "libz": "zlib"}.get(library, library) in notices


def test_the_tarball_has_checksums_and_the_licences_that_other_distributions_lack(packages, by_tarball, by_dpkg):
    checked = output("sha256sum", "--check", packages[2], cwd=Path(packages[2]).parent)
    assert checked.splitlines() == [f"{Path(each).name}: OK" for each in packages[:2]]
    licences = by_tarball / "share/doc/cordon/licenses"
    notices = {name.removesuffix(".gz") for name in files_in(by_dpkg / "share/doc/cordon/licenses")}
    assert files_in(licences) >= {*notices, "common-licenses/LGPL-3", "common-licenses/Apache-2.0"}
    assert re.search(r"(?m)^  libidn2 \(= \d", (licences / "README").read_text())
    for program in ("cordon", "cordond"):
        needed = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "--dynamic", by_tarball / "bin" / program))
        assert "libc.so.6" in needed
        # The sanitizers bring their own.
        assert [name for name in needed if not re.match(r"lib[cm]\.|ld-linux|lib(a|ub)san", name)] == []


def test_the_helper_holds_no_trace_of_where_or_when_it_was_built():
    """docs/how-to/install.md has the full check, which takes two builds."""
    content = HELPER.read_bytes()
    assert bytes(CHECKOUT) not in content and bytes(BUILD) not in content
    assert re.findall(rb"/(?:native-helper|proto|subprojects)/[!-~]*", content) == []
    assert not re.search(rb"\d\d:\d\d:\d\d\0|[A-Z][a-z]{2} [ \d]\d 20\d\d", content)
    assert not re.search(r"\.debug|\.symtab|build-id", output("readelf", "--sections", "--wide", HELPER))
