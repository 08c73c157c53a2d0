"""Real tools: the user's settings for each, a project, and a script that prints the greeting if all goes well.

A script starts by removing what its last run made, so that the second run needs the tool's cache.
"""

import json
from pathlib import Path
from typing import Callable, NamedTuple, Optional

import packages
from mirror import URL


class Tool(NamedTuple):
    script: str
    registry: Optional[Callable] = None
    shows_mirror: str = ""  # run first, so that a tool which has lost its settings does not try a public registry
    settings: dict = {}  # by path from the home folder
    project: dict = {}
    prefix: str = ""  # where in the home folder the user has installed it


QUIETLY = "npm_config_update_notifier=false"  # or even this question would ask a registry for a newer npm
NPMRC = {".npmrc": f"registry={URL}/\naudit=false\nupdate-notifier=false\n"}
NODE_PROJECT = {"package.json": json.dumps({"name": "app", "version": "1.0.0", "scripts": {"start": "greet"},
                                            "dependencies": {"greeting": "^1.0.0"}})}

CARGO_SETTINGS = f"""[source.crates-io]
replace-with = "mirror"
[source.mirror]
registry = "{URL}/index"
[net]
git-fetch-with-cli = true
"""

MAVEN_SETTINGS = f"""<settings>
  <mirrors><mirror><id>mirror</id><mirrorOf>*</mirrorOf><url>{URL}</url></mirror></mirrors>
</settings>
"""


def maven_project():
    """It names the plugins' versions, since Debian has only one of each."""
    debian = Path("/usr/share/maven-repo/org/apache/maven/plugins")
    plugins = "".join(f"<plugin><artifactId>{name}</artifactId><version>{version.name}</version></plugin>"
                      for name in ("maven-compiler-plugin", "maven-resources-plugin")
                      for version in sorted((debian / name).glob("*"))[-1:])
    return {"pom.xml": f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>app</groupId><artifactId>app</artifactId><version>1</version>
        <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
        </properties>
        <dependencies><dependency><groupId>mirror</groupId><artifactId>greeting</artifactId><version>1.0</version>
        </dependency></dependencies>
        <build><plugins>{plugins}</plugins></build></project>""",
            "src/main/java/App.java": """class App { public static void main(String[] words) throws Exception {
                App.class.getResourceAsStream("/greeting.txt").transferTo(System.out); } }"""}


# The first server is killed, so the second finds a stale pid file and has to recover the row.
POSTGRESQL = f"""PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH
test -d data || {{ first=1; initdb --no-sync data; }}
pg_ctl start -D data -l server.log -o "-k $XDG_RUNTIME_DIR" || {{ cat server.log; exit 1; }}
test -z "$first" || psql -h "$XDG_RUNTIME_DIR" postgres -c "create table kept as select '{packages.GREETING}'"
psql -h localhost postgres -At -c 'select * from kept'
if test -z "$first"; then pg_ctl stop -D data; exit; fi
server=$(head -n 1 data/postmaster.pid); children=$(cat /proc/$server/task/*/children)
kill -KILL $server
for pid in $server $children; do timeout 30 tail --pid $pid -s 0.1 -f /dev/null; done"""

TOOLS = {
    "npm": Tool("rm -rf node_modules; npm install; npm start",
                packages.npm, f"{QUIETLY} npm config get registry", NPMRC, NODE_PROJECT),
    "pnpm": Tool("rm -rf node_modules; pnpm install; pnpm start",
                 packages.npm, f"{QUIETLY} pnpm config get registry", NPMRC, NODE_PROJECT, ".npm-global"),
    "yarn": Tool("rm -rf .yarn .pnp.*; yarn install; yarn start",
                 packages.npm, "yarn config get npmRegistryServer",
                 {".yarnrc.yml": f'npmRegistryServer: "{URL}"\nunsafeHttpWhitelist:\n  - localhost\n'
                                 "enableTelemetry: false\n"}, NODE_PROJECT, ".npm-global"),
    "bun": Tool("rm -rf node_modules; bun install; bun --bun run start",
                packages.npm, "cat ~/.npmrc", NPMRC, NODE_PROJECT, ".bun"),
    "uv": Tool("rm -rf .venv; uv sync; uv run greet",
               packages.pypi, "cat ${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml",
               {".config/uv/uv.toml": f'python-downloads = "never"\n[[index]]\nurl = "{URL}"\ndefault = true\n'},
               {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["greeting"]\n'}, ".local"),
    "pip": Tool("rm -rf .venv; python3 -m venv .venv; .venv/bin/pip install greeting; .venv/bin/greet",
                packages.pypi, "pip3 config list",
                {".config/pip/pip.conf": f"[global]\nindex-url = {URL}\ntrusted-host = localhost\n"}),
    "cargo": Tool("rm -rf target; cargo run",
                  packages.cargo, "cat ${CARGO_HOME:-~/.cargo}/config.toml", {".cargo/config.toml": CARGO_SETTINGS},
                  {"Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreeting = "1"\n',
                   "src/main.rs": 'fn main() { println!("{}", greeting::TEXT); }\n'}),
    "go": Tool("rm -f app; go mod tidy; go build; ./app",
               packages.go, "go env GOPROXY", {".config/go/env": f"GOPROXY={URL}\nGOSUMDB=off\n"},
               {"go.mod": "module app\ngo 1.19\nrequire mirror.test/greeting v1.0.0\n",
                "main.go": 'package main\nimport ("fmt"; "mirror.test/greeting")\n'
                           "func main() { fmt.Println(greeting.Text) }\n"}),
    "maven": Tool("""rm -rf target; mvn -B -X compile > maven.log || { grep ERROR maven.log; exit 1; }
                  java -cp target/classes:$(grep -o ' /[^ :]*/greeting-1.0.jar' maven.log | tail -n 1 | xargs) App""",
                  packages.maven, "cat ~/.m2/settings.xml", {".m2/settings.xml": MAVEN_SETTINGS}, maven_project()),
    "postgresql": Tool(POSTGRESQL),
}
