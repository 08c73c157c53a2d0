"""A dev server and headless Chromium in one sandbox, on the tests' private network."""

import shlex

import pytest
from e2e.conftest import EACH_BACKEND, label
from manual import blocks

SERVER = """require('http').createServer((request, response) => response.end(request.url == '/data' ? 'fetched' :
  '<!doctype html><body><script>fetch("/data").then(r => r.text()).then(t => document.body.innerText = "was " + t)' +
  '</script>')).listen(5173, 'localhost', () => console.log('up'))"""
CHROMIUM = ("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
            "--disable-component-update --disable-sync --virtual-time-budget=10000")
PAGE = "--dump-dom http://localhost:5173/"


@pytest.mark.parametrize("slow_box", EACH_BACKEND, ids=label, indirect=True)
def test_chromium_renders_a_page_with_what_cordon_names(slow_box, started_network):
    box = slow_box
    started_network.move_in(box)
    box.put("server.js", SERVER)
    if box.backend == "podman":  # The image has only the host's /usr.
        box.backend_flags += [f"--allow-read=/etc/{each}" for each in ("chromium", "chromium.d", "fonts")]

    def serving(command):
        return box.sh(f"read up < <(node server.js); {command}", "--timeout=2m")
    plain = serving(f"{CHROMIUM} {PAGE}")
    # As root, which it is in an image, it tries nothing and says so itself.
    hints = [line for line in plain.stderr.splitlines() if line.startswith("cordon: ") or box.backend == "podman"]
    assert plain.returncode != 0 and any("--no-sandbox" in line for line in hints), plain.stderr
    assert "--allow-write" not in plain.stderr

    done = serving(f"{CHROMIUM} --no-sandbox {PAGE}")
    assert done.returncode == 0 and "<body>was fetched</body>" in done.stdout, done.stderr
    recipe = shlex.split(next(iter(blocks("docs/how-to/recipes.md"))).text)[-1]
    box.works(recipe.replace("chromium --headless", CHROMIUM), "--timeout=2m")
    assert (box.work / "screenshot.png").read_bytes().startswith(b"\x89PNG")
    assert started_network.seen("lookup") == []
