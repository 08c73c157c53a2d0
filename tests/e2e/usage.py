"""cordon's subcommands, as its --help tells of them."""

import functools
import re
import subprocess


@functools.cache
def help_texts(cordon, *words):
    """The --help of cordon and of each subcommand, by its words, in the order that they are listed."""
    text = subprocess.run([cordon, *words, "--help"], capture_output=True, text=True, check=True).stdout
    texts = {words: text}
    for name in subcommands(text):
        texts.update(help_texts(cordon, *words, name))
    return texts


def section(text, heading):
    return text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]


def subcommands(text):
    return re.findall(r"(?m)^  (\w+)", section(text, "Subcommands"))


def options(text):
    return {flag for flags in re.findall(r"(?m)^  (-\S+)", text) for flag in flags.split(",")}


def examples(text):
    return [line.strip() for line in section(text, "Examples").splitlines()]
