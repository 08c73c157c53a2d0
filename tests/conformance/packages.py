"""One tiny package, `greeting`, as each kind of registry would serve it. Each function returns files by their path."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

GREETING = "hello from the mirror"


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(text), 0o755, 1_600_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def npm(url):
    manifest = {"name": "greeting", "version": "1.0.0", "bin": {"greet": "greet.js"}}
    archive = tarball({"package/package.json": json.dumps(manifest),
                       "package/greet.js": f"#!/usr/bin/env node\nconsole.log('{GREETING}')\n"})
    dist = {"tarball": f"{url}/greeting/-/greeting-1.0.0.tgz", "shasum": hashlib.sha1(archive).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()}
    versions = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**manifest, "dist": dist}},
                "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}}
    return {"greeting": json.dumps(versions).encode(), "greeting/-/greeting-1.0.0.tgz": archive}


def pypi(url):
    name, info = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info"
    files = {"greeting.py": f"def main(): print('{GREETING}')\n",
             f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
             f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
             f"{info}/entry_points.txt": "[console_scripts]\ngreet = greeting:main\n"}
    wheel = zipped({**files, f"{info}/RECORD": "".join(f"{each},,\n" for each in (*files, f"{info}/RECORD"))})
    link = f'<!DOCTYPE html><a href="{url}/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    return {"greeting/": link.encode(), name: wheel}


def cargo(url):
    """The index is a git repository, since cargo before 1.68 knows no other kind."""
    crate = tarball({"greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
                     "greeting-1.0.0/src/lib.rs": f'pub const TEXT: &str = "{GREETING}";\n'})
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False,
             "cksum": hashlib.sha256(crate).hexdigest()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gr/ee").mkdir(parents=True)
        Path(folder, "gr/ee/greeting").write_text(json.dumps(entry) + "\n")
        Path(folder, "config.json").write_text(json.dumps({"dl": url + "/{crate}-{version}.crate"}))
        subprocess.run("git init -q -b master && git add . && git -c user.name=T -c user.email=t@example.com "
                       "commit -qm index && git update-server-info", shell=True, cwd=folder, check=True,
                       env={"PATH": os.environ["PATH"]})
        git = Path(folder, ".git")
        index = {f"index/{file.relative_to(git)}": file.read_bytes() for file in git.rglob("*") if file.is_file()}
    return {**index, "greeting-1.0.0.crate": crate}


def go(_):
    module, versions = "module mirror.test/greeting\n", "mirror.test/greeting/@v"
    source = {"go.mod": module, "greeting.go": f'package greeting\nconst Text = "{GREETING}"\n'}
    archive = zipped({f"mirror.test/greeting@v1.0.0/{name}": text for name, text in source.items()})
    return {f"{versions}/list": b"v1.0.0\n", f"{versions}/v1.0.0.info": b'{"Version": "v1.0.0"}',
            f"{versions}/v1.0.0.mod": module.encode(), f"{versions}/v1.0.0.zip": archive}


def maven(_):
    """With Debian's own repository, for the plugins."""
    debian = Path("/usr/share/maven-repo")
    pom = ("<project><modelVersion>4.0.0</modelVersion><groupId>mirror</groupId><artifactId>greeting</artifactId>"
           "<version>1.0</version></project>")
    files = {str(file.relative_to(debian)): file.read_bytes() for file in debian.rglob("*") if file.is_file()}
    files["mirror/greeting/1.0/greeting-1.0.pom"] = pom.encode()
    files["mirror/greeting/1.0/greeting-1.0.jar"] = zipped({"greeting.txt": GREETING + "\n"})
    return {**files, **{f"{name}.sha1": hashlib.sha1(data).hexdigest().encode() for name, data in files.items()}}
