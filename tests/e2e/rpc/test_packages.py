"""The wheel and the npm tarball, and the examples of docs/how-to/clients.md."""

import shutil
import subprocess
import tarfile

import pytest
from consumers import compile_examples, must, node_project, packages, python, tsc
from machine import CHECKOUT
from manual import blocks

PAGE = "docs/how-to/clients.md"


def examples(language):
    return [block.text for block in blocks(PAGE) if block.language == language]


@pytest.fixture
def reader(user):
    """No daemon runs."""
    user.env.update(PATH=f"{user.programs}:/usr/bin:/bin", npm_config_offline="true", PIP_NO_INDEX="1")
    user.put("Makefile", "all:\n\t@echo built\ntest:\n\t@echo tested\n")
    user.put("package.json", {"name": "p", "version": "1.0.0", "scripts": {"test": "echo checked"}})
    user.put("words.txt", "a word\n")
    return user


def printed(user, *argv):
    done = user.run(argv)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_installing_as_the_manual_says(scratch, reader):
    build, install = examples("sh")
    assert build == "./dev clients\n"  # as `packages` does
    shutil.copytree(packages(scratch), reader.home / "cordon/build/clients")
    reader.host(install)
    assert reader.host("ls node_modules") == "cordon-client"
    version = reader.host("cordond --version").split()[1]
    script = ("import cordon, importlib.metadata as m\n"
              "print(m.version('cordon-client'), cordon.Client().status()['version'])")
    assert printed(reader, ".venv/bin/python", "-c", script).split() == [version] * 2
    assert reader.host("""node -p 'require("cordon-client/package.json").version'""") == version


def test_the_python_examples(scratch, reader):
    said = [printed(reader, python(scratch), "-W", "error", "-c", example) for example in examples("python")]
    running, with_asyncio, files, terminal = said
    assert running.startswith("0 tested\n []\n") and running.endswith("\n0\n")
    assert with_asyncio.startswith("0 tested\n") and "\nchecked\n" in with_asyncio
    assert files.startswith("b'one two\\n' [") and "'words'" in files and "'target': '/etc/motd'" in files
    assert "50 132" in terminal


def test_the_typescript_examples_and_their_types(scratch, reader):
    running, files = compile_examples(node_project(scratch), examples("ts"))
    said = printed(reader, "node", running)
    assert said.startswith("0 tested\n []\n") and said.endswith("\n0\n")
    printed(reader, "node", files)
    with tarfile.open(reader.home / "out.tgz") as archive:
        assert archive.extractfile("in/words.txt").read() == b"a word\n"


def test_the_single_files_run_the_first_examples(reader, daemon, tmp_path):
    reader.put("cordon.py", (CHECKOUT / "proto/clients/cordon.py").read_text())
    assert printed(reader, "python3", "-B", "-c", examples("python")[0]).startswith("0 tested")
    shutil.copy(CHECKOUT / "proto/clients/cordon.ts", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    example = examples("ts")[0].replace("cordon-client", "./cordon.js")
    [program] = compile_examples(tmp_path, [example], "--skipLibCheck")
    for file in (program, tmp_path / "cordon.js", tmp_path / "package.json"):
        reader.put(f"../copied/{file.name}", file.read_text())
    assert printed(reader, "node", f"../copied/{program.name}").startswith("0 tested")


def test_mypy_knows_the_wheels_types(scratch, tmp_path):
    wrong = "import cordon\ncordon.Client().open().read_file('f').decode() + cordon.Client().run([])['exitCode']\n"
    for number, text in enumerate([wrong, *examples("python")]):
        (tmp_path / f"example{number}.py").write_text(text)
    done = subprocess.run(["mypy", "--strict", "--python-executable", python(scratch), "--no-error-summary", "."],
                          cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == 'example0.py:2: error: Unsupported operand types for + ("str" and "int")  [operator]\n'


def test_tsc_knows_the_tarballs_types(scratch):
    project = node_project(scratch)
    (project / "wrong.ts").write_text('import { Client } from "cordon-client";\n'
                                      'export const code: string = (await (await Client.connect()).run([])).exitCode;')
    said = tsc(project, "--noEmit", "--skipLibCheck", "wrong.ts").stdout
    assert said == "wrong.ts(2,14): error TS2322: Type 'number' is not assignable to type 'string'.\n"


def test_asyncio_has_each_method_with_the_same_parameters(scratch):
    must(python(scratch), "-c", """if True:
        import cordon, cordon.aio, inspect
        def methods(kind):
            return {name: [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]
                    for name, method in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}
        for name in ("Client", "Sandbox", "Run"):
            assert methods(getattr(cordon, name)) == methods(getattr(cordon.aio, name)) != {}, name""")


def test_cancelling_a_task_ends_what_it_started(scratch, reader):
    printed(reader, python(scratch), "-X", "dev", "-W", "error", "-c", """if True:
        import asyncio
        from cordon.aio import Client

        async def until_there_are(client, count, kind):
            while len((await client.list())[kind]) != count:
                await asyncio.sleep(0.01)

        async def main():
            async with Client.connect() as client:
                running = asyncio.create_task(client.run(["sleep", "1000"], timeout_ms=1_000_000))
                await until_there_are(client, 1, "runs")
                running.cancel()
                await until_there_are(client, 0, "runs")

                for turns in range(1, 12):
                    tasks = [asyncio.create_task(each) for each in (client.open(), client.start(["sleep", "1000"]))]
                    for _ in range(turns):
                        await asyncio.sleep(0)
                    for task in tasks:
                        task.cancel()
                    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                        if not isinstance(outcome, asyncio.CancelledError):
                            await outcome.close()
                assert (await client.run(["echo", "still here"]))["stdout"] == "still here\\n"
                await until_there_are(client, 0, "runs")
                await until_there_are(client, 0, "sandboxes")

        asyncio.run(main(), debug=False)""")
