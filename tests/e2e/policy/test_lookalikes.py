"""A path rule that misses its file by a difference that is hard to see says so."""

import pytest


@pytest.mark.parametrize("written", ["my cle\u0301/a", "My Cl\u00c9/*", "my\u00a0cl\u00e9"])
def test_a_rule_that_only_looks_like_a_path_is_reported(user, written):
    real = "my cl\u00e9"
    user.put(f"{real}/a", "s3cret")
    for key in ("denyRead", "allowWrite"):
        said = user.sh("true", *user.settings(**{key: [written]})).stderr
        assert f'"{written}" does not apply to "{user.work}/{real}"' in said
    assert user.sh("true", *user.settings(denyRead=[real, "absent"])).stderr == ""


@pytest.mark.parametrize("written", [".\\my dir\\a", "my\\ dir/a", "'my dir/a'", '"my dir/a"', "file://$PWD/my dir/a",
                                     "my dir/a\u200b"])
def test_a_rule_that_is_spelt_for_something_else_is_reported(user, written):
    user.put("my dir/a", "s3cret")
    assert f'does not apply to "{user.work}/my dir/a"' in user.sh("true", "--deny-read", written).stderr


@pytest.mark.also_with_landlock
@pytest.mark.parametrize("rule, denied", [
    ("app/[id]/new", ["app/[id]/new", "app/i/new"]),
    ("app/[id]/[slug]/new", ["app/[id]/[slug]/new", "app/[id]/s/new"]),
    ("app/[id]/*.[ch]", ["app/[id]/a.c", "app/i/a.h"]),
    ("app/[id]/[id].[jt]s", ["app/[id]/[id].js", "app/i/d.ts"]),
    ("$PWD/app/[ij]/[slug]", ["app/i/[slug]"]),
    ("**/[slug]/new", ["app/[id]/[slug]/new", "app/[id]/s/new"]),
])
def test_brackets_in_a_denial_are_also_taken_as_they_stand(user, rule, denied):
    user.host("mkdir -p 'app/[id]'/{'[slug]',s} app/i")
    attempts = [f"echo > '{each}'" for each in denied]
    user.allows_only(["echo > 'app/[id]/other'"], attempts, "--deny-write", rule)
    user.allows_only(attempts, [])
    user.allows_only(["cat 'app/[id]/other'"], [f"cat '{each}'" for each in denied], "--deny-read", rule)


@pytest.mark.also_with_landlock
def test_a_denial_holds_in_a_workspace_with_brackets_in_its_name(user):
    folder = user.home / "p [1]"
    user.host(f"mkdir '{folder}'; touch '{folder}'/a.{{pem,txt}}")
    user.allows_only(["cat a.txt", "touch y"], ["cat a.pem", "touch x"], "--deny-read", f"{folder}/*.pem",
                     "--deny-write", f"{folder}/x", cwd=folder)


@pytest.mark.also_with_landlock
@pytest.mark.parametrize("rule, name", [
    ("link/*.pem", "a.pem"), ("link/new", "new"), ("link/a.[op]em", "a.pem"), ("link//[id]/*", "[id]/new"),
    ("dangling", "new"), ("[link]/*.pem", "a.pem"), ("link/again/*.pem", "[id]/a.pem")])
def test_a_denial_follows_links_after_a_name_with_brackets(user, rule, name):
    user.host("mkdir -p 'p [1]' 'real/[id]'; touch real/a.pem; ln -s '[id]' real/again; cd 'p [1]';"
              "ln -s ../real link; ln -s ../real '[link]'; ln -s ../real/new dangling")
    attempt = f"echo > 'real/{name}'"
    user.allows_only(["echo > real/other"], [attempt], "--deny-write", f"p [1]/{rule}")
    user.allows_only([attempt], [])
