"""The manual's pages, taken apart."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = sorted(str(page.relative_to(CHECKOUT)) for page in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")))
FENCED = re.compile(r"(?ms)^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$")


class Block(NamedTuple):
    page: str
    language: str
    text: str


def blocks(page):
    found = FENCED.finditer((CHECKOUT / page).read_text())
    return [Block(page, each["language"], textwrap.dedent(each["text"])) for each in found]


def prose(page):
    return FENCED.sub("", (CHECKOUT / page).read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
