"""cordon service, with stand-ins for systemctl and cordond."""

import os

import pytest

INSTALL = ["daemon-reload", "enable --now cordond.socket", "try-restart cordond.service"]
UNINSTALL = ["stop cordond.socket", "stop cordond.service", "disable cordond.socket", "daemon-reload"]
SYSTEMCTL = """#!/bin/sh
[ "$1" = --user ] || exit 2
shift
echo "$*" >> "$HOME/calls"
[ "$1" != "$FAIL" ] || { echo "no bus" >&2; exit 1; }
"""


class Service:
    def __init__(self, user):
        self.user = user
        self.units = user.home / ".config/systemd/user"
        self.systemctl = user.put(user.folder / "path/systemctl", SYSTEMCTL, 0o755)
        self.copy_to("programs")

    def copy_to(self, name):
        self.programs = self.user.folder / name
        self.user.put(self.programs / "cordond", "#!/bin/sh\n", 0o755)
        assert self.user.run(["cp", self.user.cordon, self.programs]).returncode == 0

    def run(self, action, status=0, **variables):
        """The machine's own systemctl is not on this PATH."""
        variables = {"PATH": os.path.dirname(self.systemctl), **variables}
        done = self.user.run(["env", *(f"{name}={value}" for name, value in variables.items()),
                              self.programs / "cordon", "service", action])
        assert (done.returncode, done.stdout) == (status, ""), done
        return done.stderr

    def calls(self):
        return self.user.host("touch ~/calls; cat ~/calls; rm ~/calls").splitlines()

    def files(self):
        return sorted(path.name for path in self.units.glob("*"))

    def settings(self, unit):
        lines = (self.units / unit).read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if line[:1].isalpha())


@pytest.fixture
def service(user):
    return Service(user)


def test_install_and_uninstall_can_be_repeated(service):
    for _ in range(2):
        service.run("install")
        assert service.calls() == INSTALL
        assert service.files() == ["cordond.service", "cordond.socket"]
    for calls in (UNINSTALL, []):
        service.run("uninstall")
        assert (service.calls(), service.files()) == (calls, [])


def test_the_socket_is_private_and_commands_inherit_no_filter_or_namespace(service):
    service.run("install")
    assert service.settings("cordond.socket").items() >= {"SocketMode": "0600", "DirectoryMode": "0700"}.items()
    assert [line for line in (service.units / "cordond.socket").read_text().splitlines() if "Listen" in line] == [
        "ListenStream=%t/cordon/rpc.sock", "ListenStream=%t/cordon/rpc.sock.tokens"]
    settings = service.settings("cordond.service")
    assert settings.pop("ExecStart") == f"{service.programs}/cordond"
    assert settings.keys() == {"Description", "Requires", "After", "Type", "Restart", "Delegate", "OOMPolicy",
                               "KillMode", "TasksMax", "NoNewPrivileges"}


def test_the_path_is_quoted_for_systemd(service):
    service.run("install")
    service.copy_to("a b%h${c}")
    service.run("install")
    assert service.settings("cordond.service")["ExecStart"] == f'":{service.user.folder}/a b%%h${{c}}/cordond"'


@pytest.mark.parametrize("name", ["a\\b", 'a"b', "a\nb"])
def test_a_path_that_systemd_would_reject_is_refused(service, name):
    service.copy_to(name)
    assert "install cordon elsewhere" in service.run("install", 125)
    assert (service.calls(), service.files()) == ([], [])


def test_the_config_folder_may_be_chosen_and_linked(service):
    service.user.host("mkdir ~/real; ln -s real ~/linked")
    service.run("install", XDG_CONFIG_HOME=service.user.home / "linked")
    assert (service.user.home / "real/systemd/user/cordond.socket").exists() and not service.units.exists()


def test_nothing_is_written_without_cordond_or_systemctl(service):
    assert "cannot find systemctl" in service.run("install", 125, PATH=service.programs)
    (service.programs / "cordond").unlink()
    assert "put cordond beside cordon" in service.run("install", 125)
    assert (service.calls(), service.files()) == ([], [])


def test_a_failing_systemctl_is_reported_and_the_step_can_be_repeated(service):
    message = service.run("install", 125, FAIL="enable")
    assert "no bus" in message and "`systemctl --user enable --now cordond.socket` failed" in message
    service.run("install")
    service.run("uninstall", 125, FAIL="stop")
    assert len(service.files()) == 2
    service.run("uninstall")
    assert service.files() == []


def test_a_unit_of_the_users_own_is_left_alone(service):
    service.run("install")
    service.calls()
    service.user.put(service.units / "cordond.service", "[Service]\n")
    assert "did not write" in service.run("install", 125)
    assert "did not write" in service.run("uninstall")
    assert service.calls() == ["stop cordond.socket", "disable cordond.socket", "daemon-reload"]
    assert service.files() == ["cordond.service"]
    assert (service.units / "cordond.service").read_text() == "[Service]\n"
