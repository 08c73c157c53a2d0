"""What the manual points to is there: pages, headings, files, tests, subcommands and flags."""

import os
import re

import pytest
from manual import CHECKOUT, PAGES, anchors, blocks, prose
from usage import help_texts, options, subcommands

each_page = pytest.mark.parametrize("page", PAGES)


def code_in(page):
    """Each span, and each line of a block less its comment."""
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    return spans + [line.split("#")[0].strip() for block in blocks(page) if block.language == "sh"
                    for line in block.text.splitlines()]


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page
        assert (CHECKOUT / target).exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"]({page})" not in prose("README.md")] == ["README.md"]


def test_the_index_leads_to_every_page_of_the_manual():
    names = [page.removeprefix("docs/") for page in PAGES if page.startswith("docs/")]
    assert [name for name in names if f"]({name})" not in prose("docs/README.md")] == ["README.md"]


@each_page
def test_cited_tests_exist(page):
    """A test's name follows its file's."""
    source = ""
    for name in re.findall(r"\btest_\w+(?:\.py|\.cpp)?", prose(page)):
        if "." in name:
            files = list(CHECKOUT.glob(f"tests/**/{name}"))
            assert files, name
            source = "".join(file.read_text() for file in files)
        else:
            assert f"\ndef {name}(" in source, name


def test_each_guarantee_cites_a_test():
    section = prose("docs/design/security.md").partition("\n## Guarantees\n")[2].partition("\n## ")[0]
    rows = [row for row in re.findall(r"(?m)^\| .*", section) if not row.startswith("| Guarantee |")]
    assert rows and [row for row in rows if not re.search(r"`test_\w+`", row)] == []


@each_page
def test_cited_commands_and_flags_exist(scratch, page):
    texts = help_texts(str(scratch / "bin/cordon"))
    dev = (CHECKOUT / "dev").read_text()
    for code in code_in(page):
        if action := re.match(r"\./dev (\w+)", code):
            assert action[0] in dev, code
        if not re.match(r"cordon [a-z-]", code) or code.startswith("cordon vault"):
            continue
        words, rest = (), re.split(r" -- | \| ", code)[0].split()[1:]
        while rest and subcommands(texts[words]) and re.fullmatch("[a-z]+", rest[0]):
            words += (rest.pop(0),)
            assert words in texts, code
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(rest))) <= options(texts[words]), code


def test_the_table_of_options_is_complete(scratch):
    run = help_texts(str(scratch / "bin/cordon"))["run", ]
    page = prose("docs/reference/running.md")
    assert {flag for flag in options(run) if f"`{flag}" not in page} <= {"-c", "-h", "--help"}


def test_the_auditors_reading_order_stays_short():
    section = prose("docs/design/auditing.md").partition("\n## Reading order\n")[2].partition("\n## ")[0]
    files = re.findall(r"\]\(\.\./\.\./([^)]+pp)\)", section)
    assert 1000 < sum((CHECKOUT / file).read_text().count("\n") for file in files) < 5500
