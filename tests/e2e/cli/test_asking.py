"""cordon run --ask, and cordon watch."""

import json
import os

import pytest
from screen import Screen

pytestmark = pytest.mark.also_with_landlock

FETCH = "curl -sfo /dev/null http://a.ok.test/"


@pytest.fixture
def screen(user, net):
    opened = Screen(user)
    yield opened
    os.close(opened.master)


def question(screen, target="a.ok.test:80"):
    """Waits for one, and returns its numbers by the first word of each choice."""
    screen.shows(f"may the command connect to {target}?")
    lines = screen.shows("Type a number").strip().splitlines()
    return {line.split()[1].rstrip(","): line.split()[0] for line in lines if line.strip()}


def answers(machine):
    return [each["command"] for each in machine.audited("ask")]


def saved(machine):
    return [each["value"] for each in json.loads(machine.host(f"{machine.cordon} allow --list --json"))]


def watch(screen, machine):
    screen.enter(f"{machine.cordon} watch")
    screen.shows("now wait for your answer")


@pytest.mark.parametrize("choice, status, word, rules", [
    ("once", 0, "allow", []), ("always", 0, "always", ["a.ok.test"]), (None, 22, "deny", [])])
def test_an_unknown_host_waits_for_one_answer(user, screen, choice, status, word, rules):
    screen.enter(f"$C --ask -c '{FETCH}; {FETCH}'")
    screen.type(question(screen).get(choice, "") + "\n")
    assert "may the command" not in screen.back_at_the_prompt(status)
    assert (answers(user), saved(user)) == ([[word, "a.ok.test:80"]], rules)


def test_the_command_can_neither_answer_nor_use_what_was_typed_ahead(user, screen):
    user.put("job", f"""stty raw -echo; echo ready; sleep 1; {FETCH} &
        for i in $(seq 100 999); do printf '%s\\r\\n' $i > /dev/tty; done; wait $!; status=$?
        read -rt 0.2 heard; echo "heard=$heard."; exit $status""")
    screen.enter("$C --ask bash job")
    screen.shows("ready")
    numbers = question(screen)
    assert len(set(numbers.values())) == 2
    screen.type("y\n")
    assert "heard=." in screen.back_at_the_prompt(22)
    assert answers(user) == [["deny", "a.ok.test:80"]]


def test_the_question_undoes_what_would_disguise_it(screen):
    screen.enter(f"$C --ask -c 'printf \"\\e[8m\\e]0;\"; {FETCH}'")
    before = screen.shows("cordon: may the command")
    assert before.rindex("\x18") > before.rindex("\x1b]0;") and before.rindex("\x1b[0m") > before.rindex("\x1b[8m")
    screen.type("\n")
    screen.back_at_the_prompt(22)


def test_a_named_policy_is_offered_no_always_and_a_denied_host_no_question(user, screen):
    flags = " ".join(user.policy(network={"deniedDomains": ["b.ok.test"]}))
    screen.enter(f"$C --ask {flags} -c 'curl -sf http://b.ok.test/; {FETCH}'")
    numbers = question(screen)
    assert list(numbers) == ["once"]
    screen.type(numbers["once"] + "\n")
    screen.back_at_the_prompt()
    assert answers(user) == [["allow", "a.ok.test:80"]]


def test_a_question_ends_with_its_command(user, screen):
    screen.enter(f"$C --ask -- {FETCH} -m 1")
    question(screen)
    screen.back_at_the_prompt(28)
    assert saved(user) == []


def test_without_a_terminal_nothing_runs(user):
    assert "--ask needs a terminal" in user.refuses("--ask")


def test_no_denial_is_printed_into_a_full_screen_program(screen):
    screen.enter(f"$C -c 'stty raw; {FETCH}; sleep 1.5; echo drawn; stty sane'")
    assert "cordon:" not in screen.shows("drawn")
    assert "denied: connect to a.ok.test" in screen.back_at_the_prompt()


def test_a_watcher_answers_for_the_projects_runs_and_no_others(user, screen):
    user.host("mkdir ../second")
    watch(screen, user)
    assert "another `cordon watch`" in user.run([user.cordon, "watch"]).stderr
    user.fails(FETCH, "--policy", "development")
    assert user.run(["sh", "-c", f"cd ../second; {user.cordon} run -- {FETCH}"]).returncode == 6
    for choice, status in ((None, 7), ("once", 0), ("always", 0)):
        run = user.start([*user.boxed(), "-c", FETCH])
        screen.type(question(screen).get(choice, "") + "\n")
        assert (run.wait(30) == 0) == (status == 0)
    assert [each[0] for each in answers(user)] == ["deny", "allow", "always"] and saved(user) == ["a.ok.test"]


def test_it_answers_for_the_daemons_too_and_its_end_is_a_no(user, screen, daemon):
    watch(screen, user)
    run = user.start([*user.boxed(), "-c", FETCH])
    question(screen)
    screen.type("\x03")
    assert run.wait(30) != 0 and answers(user) == [["deny", "a.ok.test:80"]]
    screen.shows("outer> ")
    user.fails(FETCH)


def test_a_watcher_that_is_stopped_keeps_nobody_waiting(user, screen):
    watch(screen, user)
    screen.type("\x1a")
    screen.shows("outer> ")
    screen.enter(f"$C --ask -- {FETCH}")
    screen.type(question(screen)["once"] + "\n")
    screen.back_at_the_prompt()
    screen.enter("kill -9 %1")


@pytest.mark.needs_namespaces
def test_it_shows_denials_changes_and_held_files_while_the_command_runs(user, screen):
    user.works("touch earlier")
    watch(screen, user)
    run = user.background("touch ../out $'new\\e[2J'; echo x > .envrc; echo up; read -r", stdin=-1)
    shown = screen.shows("held: added .envrc")
    if "added new" not in shown:
        shown += screen.shows("added new")
    assert f"denied: write {user.home}/out" in shown and "earlier" not in shown and "\x1b[2J" not in shown
    assert run.poll() is None
