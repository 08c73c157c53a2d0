"""usage: install.py VERSION MANDIR [CORDON]. Makes the man pages from their templates, for `meson install`.

A template is Markdown in which `@docs/PAGE.md [from HEADING]` stands for a page of the manual, and `@reference` for
what CORDON says of its subcommands. So a man page holds no second copy of anything.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TEMPLATES = sorted(HERE.glob("*.md"))
FENCED = r"(?ms)(^```.*?^```$)"


def from_the_docs_folder(page: str, text: str) -> str:
    """A link is relative to its page, and a man page's reader knows only where the manual is."""
    def moved(link: re.Match[str]) -> str:
        return "](" + os.path.relpath(os.path.join(os.path.dirname(page), link[1]), "docs")
    return re.sub(r"\]\((?!https://)([^)#\s]+)", moved, text)


def included(line: str, cordon: list[str]) -> str:
    if line == "reference":
        return subprocess.run([*cordon, "--reference"], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    path, _, heading = line.partition(" from ")
    text = (HERE.parent.parent / path).read_text(encoding="utf-8")
    return from_the_docs_folder(path, text[text.index(f"\n## {heading}\n" if heading else "\n"):])


def as_text(link: re.Match[str]) -> str:
    page = link[2].partition("#")[0].replace("../", "the source's ")
    return f"{link[1]} (see {page})" if page else link[1]


def as_definitions(table: re.Match[str]) -> str:
    """A terminal is too narrow for these tables."""
    head, _, *rows = ([cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
                      for line in table[0].splitlines())
    entries = []
    for term, *cells in rows:
        parts = cells if len(cells) == 1 else [f"*{title}:* {cell}" for title, cell in zip(head[1:], cells) if cell]
        entries.append(f"{term}\n: " + "  \n".join(parts) + "\n")
    return (f"By {head[0][0].lower()}{head[0][1:]}:\n\n" if len(head) > 2 else "") + "\n".join(entries)


def for_a_terminal(prose: str) -> str:
    prose = re.sub(r"\[([^]]+)\]\(([^)\s]+)\)", as_text, prose)
    # lowdown takes an underscore within a word for emphasis.
    prose = re.sub(r"`[^`]*`|_", lambda found: "\\_" if found[0] == "_" else found[0], prose)
    prose = re.sub(r"(?m)(^\|.*\n)+", as_definitions, prose)
    return re.sub(r"(?m)^#(#+) (.*)", lambda title: f"{title[1]} {title[2] if title[1] != '#' else title[2].upper()}",
                  prose)


def as_roff(template: Path, version: str, cordon: list[str]) -> bytes:
    name, section = template.stem.split(".")
    pages = (page.stem.split(".") for page in TEMPLATES)
    text = re.sub(r"(?m)^@(.*)", lambda line: included(line[1], cordon), template.read_text(encoding="utf-8"))
    text += "\n## See also\n\n" + ", ".join(f"**{other}**({number})" for other, number in pages if other != name)
    text += "\n\nThe pages whose names end in .md are in `PREFIX/share/doc/cordon/docs`.\n"
    text = "".join(part if part.startswith("```") else for_a_terminal(part) for part in re.split(FENCED, text))
    roff = subprocess.run(["lowdown", "-Tman", "--out-no-smarty", "--parse-no-metadata", "--parse-no-super"],
                          input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    # No date, so that each build gives the same page. Plain hyphens and none added, so that options can be found.
    head = f'.nr HY 0\n.TH {name.upper()} {section} "" "cordon {version}"\n.nh\n.ad l\n.char - \\-\n'
    return head.encode() + roff.replace(b"\n.EX\n", b"\n.RS 2\n.EX\n").replace(b"\n.EE\n", b"\n.EE\n.RE\n")


def main(version: str, mandir: str, *cordon: str) -> None:
    if not shutil.which("lowdown"):
        print("installed no man pages, since they need lowdown", file=sys.stderr)
        return
    from_prefix = os.path.relpath(mandir, os.environ["MESON_INSTALL_PREFIX"])
    folder = Path(os.environ["MESON_INSTALL_DESTDIR_PREFIX"], from_prefix)
    os.umask(0o022)
    for template in TEMPLATES:
        if cordon or template.stem != "cordon.1":
            page = folder / f"man{template.stem[-1]}" / template.stem
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_bytes(as_roff(template, version, list(cordon)))


if __name__ == "__main__":
    main(*sys.argv[1:])
