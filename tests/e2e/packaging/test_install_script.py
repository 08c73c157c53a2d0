"""The tarball's install.sh, run by an unprivileged user. test_install.py uses what it installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from machine import CHECKOUT

BUILD = Path(os.environ["CORDON_PROGRAMS"].split(":")[2]).parents[1]
SUMS = "find bin share templates install.sh -type f | xargs -d '\\n' sha256sum > SHA256SUMS"


@pytest.fixture(scope="module")
def staged(scratch):
    """Without the manual, which would only take time."""
    subprocess.run([CHECKOUT / "tools/stage", BUILD, scratch / "staged"], check=True)
    shutil.rmtree(scratch / "staged/share/doc")
    subprocess.run(SUMS, shell=True, cwd=scratch / "staged", check=True)
    return scratch / "staged"


@pytest.fixture
def unpacked(user, staged):
    user.host(f"cp -r {staged} new")
    return user


def listing(user, folder):
    return user.host(f"find {folder} -printf '%P %y %i\\n' | sort")


def refusal(user, script):
    done = user.run(["sh", "-c", script])
    assert done.returncode != 0
    return done.stderr


def test_it_upgrades_a_running_cordon_and_removes_only_its_own(unpacked):
    user = unpacked
    user.host("mkdir -p ~/.local/bin ~/.local/share/man; echo mine > ~/.local/bin/other")
    before = listing(user, "~/.local")
    user.host(f"""cp -r new old; cd old; mkdir share/gone; echo > 'share/gone/a file'; ln -s cordon bin/link
        cp /bin/sleep bin/cordond; {SUMS}; ./install.sh""")
    assert user.host("readlink ~/.local/bin/link; ls ~/.local/share/gone") == "cordon\na file"

    user.host("""~/.local/bin/cordond 60 >/dev/null 2>&1 & old=$!; new/install.sh; kill $old
        cmp new/bin/cordond ~/.local/bin/cordond; ! test -L ~/.local/bin/link && ! test -e ~/.local/share/gone/*""")
    assert user.host("grep ^ExecStart ~/.local/share/systemd/user/cordond.service") == user.host(
        "echo ExecStart=$HOME/.local/bin/cordond")

    user.host("rm -r new old; ~/.local/share/cordon/uninstall.sh")
    assert listing(user, "~/.local") == before


def test_a_failed_upgrade_leaves_the_old_installation(unpacked):
    user = unpacked
    user.host("new/install.sh --prefix=../p; chmod a-w ../p/share/man/man5")
    before = listing(user, "../p")
    assert "cannot install into" in refusal(user, "new/install.sh --prefix ../p")
    assert listing(user, "../p") == before
    user.host("chmod u+w ../p/share/man/man5; new/install.sh --prefix ../p; new/install.sh --uninstall --prefix ../p")
    assert user.host("ls -A ../p") == ""


def test_uninstalling_removes_the_units_that_start_this_daemon(unpacked):
    user = unpacked
    user.put("fake/systemctl", "#!/bin/sh\n")
    user.host("chmod +x fake/systemctl; new/install.sh --prefix '../a 1%'; new/install.sh --prefix ../b")
    units = user.host("""PATH=$PWD/fake:$PATH; '../a 1%/bin/cordon' service install
        ../b/share/cordon/uninstall.sh; ls ~/.config/systemd/user; echo then
        '../a 1%/share/cordon/uninstall.sh'; ls ~/.config/systemd/user""")
    assert units.split() == ["cordond.service", "cordond.socket", "then"]


# Stands for a cordon that this system's loader turns down.
TOO_NEW = f"""cd new; printf '#!/bin/sh\\necho "version GLIBC_9.9 not found"; exit 1' > bin/cordon
    echo %s 9.9 > templates/needs; {SUMS}; cd ..; """
THIS = "$(uname -s)-$(uname -m)"


@pytest.mark.parametrize("script, said", [
    ("echo >> new/bin/cordond; new/install.sh", "bin/cordond: FAILED"),
    ("cp new/install.sh .; ./install.sh", "unpack the whole tarball"),
    (TOO_NEW.replace("%s", THIS) + "new/install.sh", "needs glibc 9.9 or later, and this system has glibc 2."),
    (TOO_NEW.replace("%s", THIS) + "ln -s /bin/false getconf; PATH=$PWD:$PATH new/install.sh", "another C library"),
    (TOO_NEW.replace("%s", "Linux-vax") + "new/install.sh", "is for Linux-vax"),
    ("mkdir -p p/bin; echo > p/bin/cordond; new/install.sh --prefix p", "no cordon is installed there"),
    ("new/install.sh --prefix new", "the unpacked tarball itself"),
    ("mkdir -m 555 p; new/install.sh --prefix p/q", "run this as root"),
    ("new/install.sh --prefix", "needs a folder"),
    ("new/install.sh --prefix=", "there is no prefix"),
    ("new/install.sh /opt", "unknown argument /opt"),
    ("new/install.sh --uninstall", "installed no cordon"),
    ("new/install.sh --prefix p; echo ../new/install.sh >> p/share/cordon/installed-files; p/share/cordon/uninstall.sh",
     "outside the prefix"),
    ("new/install.sh --prefix p; sed -i 1s/1/2/ p/share/cordon/installed-files; new/install.sh --prefix p",
     "from a later cordon"),
], ids=lambda each: each[-24:])
def test_it_refuses_with_the_cause(unpacked, script, said):
    assert said in refusal(unpacked, script)
    unpacked.host("test -e new/install.sh && ! test -e ~/.local/bin")
