"""Policy files and other tools' settings, as people write them."""

import json
import re

import jsonschema
import pytest
from machine import CHECKOUT, rule

SCHEMA = jsonschema.Draft202012Validator(json.loads((CHECKOUT / "policies/policy.schema.json").read_text()))


def without_comments(text):
    return json.loads(re.sub(r"^\s*//.*$", "", text, flags=re.M))


def check(user, content):
    user.put("p.json", content)
    return user.run([user.cordon, "policy", "check", "p.json"])


def test_a_file_as_an_editor_saved_it_reads_as_a_clean_one(user):
    text = '\ufeff// mine\r\n{\r\n"extends": "development", /* the usual */\r\n' \
           '"filesystem": {"deny": [{"path": "cl\u00e9 // x", "access": "read",},],},\r\n}\r\n'
    user.put("cl\u00e9 / x", "s3cret")
    user.works("cat cl*/*")
    user.fails("cat cl*/*", "--policy", user.put("p.json", text))


@pytest.mark.parametrize("text, message", [
    ('{\n"filesystem": {\n"denny": []}}', 'p.json:3: unknown key "filesystem.denny"; did you mean "deny"?'),
    ('{"env": {},\n"env": {}}', 'p.json:2: duplicate key "env"'),
    ('{\n"timeoutMs": "5"}', 'p.json:2: "timeoutMs" must be a whole number'),
    ('{"filesystem": {"deny": [\n{"path": "x"}]}}', 'p.json:2: "filesystem.deny[0].access" is missing'),
    ('{"filesystem": {"deny": [\n{"path": "$NOPE/x", "access": "read"}]}}', 'p.json:2: the path "$NOPE/x" uses'),
    ('{"filesystem": {"allow": [{"path": "*.c", "access": "read"}]}}', "only a denial may be"),
    ('{"extends": "p.json"}', "circle"),
    ('{\n\n"extends": "devlopment"}', 'p.json:3: cannot open "devlopment"'),
    ('{"limits": {"processes": 0}}', '"limits.processes" must be a whole number'),
    ('{"commands": {"blocked": [\n""]}}', 'p.json:2: "commands.blocked[0]" is empty'),
    ('{"secrets": [{}]}', "name"),
    ('{"hooks": {}}', '"sandbox" is missing'),
    ("[shell_sandbox]\ntimeout_sec = 5", 'p.json:2: unknown key "shell_sandbox.timeout_sec"; did you mean'),
    ('{"a": 1\n"b": 2}', "p.json:1: is not valid JSON"),
    ("\n```json\n{}\n```", "p.json:2: is a Markdown fence"),
    ("[shell_sandbox]\n```", "remove the Markdown fence"),
    ("[shell_sandbox]\nblocked_commands = [“rm”]", "it has a curly quote"),
    ("", "is empty"),
    ("[" * 100_000, "nested deeper"),
    ("{}" + " " * 2_000_000, "larger than 1024 KiB"),
    ("{}".encode("utf-16"), "UTF-16"),
], ids=lambda value: str(value)[:30])
def test_a_mistake_is_named_with_its_place(user, text, message):
    done = check(user, text)
    assert done.returncode == 125 and message in done.stderr


@pytest.mark.parametrize("keys, named", [
    ({"network": "localhost"}, "localhost"), ({"network": {"allowUnixSockets": ["s"]}}, "unix socket"),
    ({"trace": True}, "trace")])
def test_what_only_the_broker_can_enforce_is_refused_under_mounts(user, keys, named):
    assert named in user.refuses(*user.guarded_by("mounts", **keys))
    user.works("true", *user.guarded_by("broker", **keys))


def test_endless_input_is_refused(user):
    assert "larger" in user.refuses("--policy", "/dev/zero")


def test_a_policy_can_come_through_a_pipe(user):
    assert user.host(f"{user.cordon} run --policy <(echo '{{\"extends\": \"minimal\"}}') echo ran") == "ran"


def test_without_extends_nothing_is_allowed(user):
    assert user.run([*user.boxed("--policy", user.put("p.json", {})), "/bin/true"]).returncode == 127


def test_extends_adds_lists_and_replaces_values(user):
    user.host("echo 1 > one; echo 2 > two; echo 3 > three")
    user.put("../shared/base.json", {"extends": "development", "timeoutMs": 1, "env": {"set": {"A": "a", "B": "a"}},
                                     "filesystem": {"deny": [rule("one", "read")]}})
    top = user.put("../shared/top.json", {"extends": "base.json", "timeoutMs": None, "env": {"set": {"B": "b"}},
                                          "filesystem": {"deny": [rule("two", "read")]}})
    assert user.sh("sleep .1; cat one two three; echo $A$B", "--policy", top).stdout == "3\nab\n"


def test_a_policy_in_the_workspace_is_never_picked_up_unasked(user):
    user.host("echo s3cret > ../notes")
    for name in ("development", "cordon.json", ".srt-settings.json"):
        user.put(name, {"extends": "read-only", "filesystem": {"allow": [rule("~", "read")]}})
    user.fails("cat ~/notes")
    user.works("cat ~/notes", "--policy", "./development")


def test_what_policy_show_prints_is_the_same_policy(user):
    user.host("mkdir 'a[1]'; echo s3cret > 'a[1]/k'; echo ok > f")
    shown = user.host(f"{user.cordon} policy show --deny-read '*/k' --timeout 5m")
    SCHEMA.validate(json.loads(shown))
    assert user.sh("cat a*/k f; echo x > new", "--policy", user.put("../shown.json", shown)).stdout == "ok\n"
    assert (user.work / "new").exists()


@pytest.mark.parametrize("name", ["a[1]", "$HOME", "a\\b", "*/a\\b", "f{g,h}"])
def test_a_shown_glob_keeps_its_meaning_whatever_its_folder_is_called(user, name):
    user.host(f"mkdir -p '{name}/x'")
    folder = user.work / name
    shown = json.loads(user.run([user.cordon, "policy", "show", "--deny-write", "*/new"], cwd=folder).stdout)
    user.works("touch x/new", cwd=folder)
    (folder / "x/new").unlink()
    user.allows_only(["touch x/other"], ["touch x/new"], "--policy", user.put("../shown.json", json.dumps(shown)),
                     cwd=folder)


def test_the_schema_accepts_the_presets(user):
    texts = [file.read_text() for file in (CHECKOUT / "policies/presets").iterdir()]
    assert len(texts) > 3
    for text in texts:
        SCHEMA.validate(without_comments(text))
        assert check(user, text).returncode == 0


def keys_in(schema, path=()):
    for alternative in schema.get("oneOf", [schema]):
        for key, member in alternative.get("properties", {}).items():
            yield (*path, key)
            yield from keys_in(member, (*path, key))


@pytest.mark.parametrize("path", keys_in(SCHEMA.schema), ids=".".join)
def test_the_reader_knows_each_key_of_the_schema(user, path):
    document = 1.5
    for key in reversed(path):
        document = {key: document}
    assert not SCHEMA.is_valid(document)
    stderr = check(user, document).stderr
    assert "unknown key" not in stderr and (path == ("$schema",) or f'"{".".join(path)}"' in stderr)


def test_srt_settings_have_srts_meaning(box):
    box.host("mkdir ../d; echo 1 > ../open; echo 2 > ../d/a.txt; echo 3 > ../d/b; echo 4 > '[x]'; echo keep > ro")
    box.env.update(MY_TOKEN="inherited", GONE="s3cret")
    flags = box.settings({"credentials": {"envVars": [{"name": "GONE", "mode": "deny"}]}, "ripgrep": {},
                          "git": {"safeDirectories": ["/x"]}},
                         denyRead=["~/d", {"path": "[x]", "literal": True}], allowRead=["~/d/*.txt"], denyWrite=["ro"])
    done = box.sh("cat ../open ../d/a.txt ../d/b '[x]'; echo $MY_TOKEN$GONE; git config safe.directory;"
                  "echo x > ro; echo x > ../open; echo x > mine", *flags)
    assert done.stdout == "1\n2\ninherited\n/x\n"
    assert box.host("cat ro ../open mine") == "keep\n1\nx"


def test_in_srt_settings_allow_read_beats_an_equal_denial(user):
    user.host("echo 1 > ../f")
    user.fails("cat ../f", *user.settings(denyRead=["~/f"]))
    user.works("cat ../f", *user.settings(denyRead=["~/f"], allowRead=["~/f"]))


def test_srt_settings_can_deny_the_root(user):
    user.works("touch f; ! cat /etc/passwd", *user.settings(denyRead=["/"], allowRead=["/usr", "/lib", "/lib64"]))


@pytest.mark.parametrize("document, named", [
    ({"filesystem": {"denyread": []}}, 'did you mean "denyRead"'),
    ({"filesystem": {"disabled": True}}, "filesystem.disabled"),
    ({"network": {"mitmProxy": {}}}, "network.mitmProxy"),
    ({"credentials": {"envVars": [{"name": "A", "mode": "mask", "decode": "jwt"}]}}, "decode"),
    ({"allowNestedUserNamespaces": True}, "allowNestedUserNamespaces"),
])
def test_srt_keys_that_cannot_be_honoured_are_refused_by_name(user, document, named):
    assert named in user.refuses(*user.settings(document))


def test_claude_codes_settings_make_the_starting_folder_writable(user):
    user.host("echo s3cret > key; echo 1 > ../open")
    file = user.put(".claude/settings.json", {"model": "x", "sandbox": {"filesystem": {"denyRead": ["./key"]}}})
    assert user.sh("cat key ../open; echo x > ../open; echo x > mine", "--settings", file).stdout == "1\n"
    assert user.host("cat ../open mine") == "1\nx"


def test_clawdius_settings_start_from_the_development_preset(user):
    user.host("echo s3cret > ../notes")
    file = user.put("config.toml", "[llm]\nmax_tokens = 1\n[shell_sandbox]\nrestrict_to_cwd = false\n")
    done = user.sh("cat ../notes; echo x > mine; cat mine", "--settings", file)
    assert done.stdout == "x\n" and "config.toml:4: restrict_to_cwd is false" in done.stderr


def test_started_as_srt_it_takes_srts_flags_and_settings(user):
    user.host(f"ln -s {user.cordon} ../srt")
    assert user.run(["../srt", "touch", "f"]).returncode == 1
    user.put("../.srt-settings.json", {"filesystem": {"allowWrite": ["."]}})
    assert user.run(["../srt", "-c", "touch f"]).returncode == 0
    assert user.run(["../srt", "-s", user.put("../other.json", {}), "touch", "g"]).returncode == 1
