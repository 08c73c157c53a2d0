"""A project outside the checkout that has installed the clients' packages."""

import functools
import subprocess
import sys

from machine import CHECKOUT

TOOLS = CHECKOUT / "build/node/node_modules"
FRAMEWORKS = CHECKOUT / "build/frameworks/node_modules"


def must(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, umask=0o022, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def packages(scratch):
    must(CHECKOUT / "dev", "clients", scratch / "packages")
    return scratch / "packages"


@functools.cache
def python(scratch):
    """That of a virtual environment with nothing but the wheel."""
    folder = scratch / "venv"
    must(sys.executable, "-m", "venv", "--without-pip", folder)
    must(sys.executable, "-m", "pip", "install", "--no-index", "--quiet", "--target",
         next(folder.glob("lib/*/site-packages")), *packages(scratch).glob("*.whl"))
    return folder / "bin/python"


@functools.cache
def node_project(scratch, has_frameworks=False):
    folder = scratch / ("frameworks" if has_frameworks else "plain") / "project"
    must("mkdir", "-p", folder)
    (folder / "package.json").write_text('{"type": "module"}')
    must("npm", "install", "--offline", "--no-audit", *packages(scratch).glob("*.tgz"), cwd=folder)
    if has_frameworks:
        # Node looks in the parent too. The unprivileged user may not be able to reach the checkout.
        is_in_reach = all(each.stat().st_mode & 0o001 for each in FRAMEWORKS.resolve().parents)
        must(*(["ln", "-s"] if is_in_reach else ["cp", "-a"]), FRAMEWORKS, folder.parent)
    return folder


def tsc(project, *words):
    return subprocess.run([TOOLS / ".bin/tsc", "--strict", "--target", "es2022", "--lib", "es2022", "--module",
                           "nodenext", "--typeRoots", TOOLS / "@types", "--types", "node", *words],
                          cwd=project, capture_output=True, text=True, umask=0o022)


def compile_examples(project, examples, *flags):
    """Returns the programs."""
    sources = [project / f"example{number}.ts" for number in range(len(examples))]
    for source, example in zip(sources, examples):
        source.write_text(example)
    done = tsc(project, *flags, *sources)
    assert done.returncode == 0, done.stdout
    return [source.with_suffix(".js") for source in sources]
