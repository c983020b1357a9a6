"""Reads the manual's fenced blocks. `test_manual.py` checks each of them.

Every fence names a language. The blocks of a page run in order, in one temporary folder that holds
a small `LJSpeech-1.1/`:

- A `python` block runs alone, as a script.
- A `sh` block runs with `bash -e`. Our programs are on PATH. A line that starts with `./run` is
  checked against that script's usage, and not run.
- A `text` block is a formula or sample output.

A comment on the line above a fence changes that:

- `<!-- file: NAME -->` saves the block for a later block, which must use it.
- `<!-- quoted: PATH -->` says that each paragraph is a run of whole lines of a tested file.
- `<!-- message -->` says that each line, split at `...`, is part of a message in the sources.
- `<!-- installed -->` marks commands that install or use an installed FastTTS. They run in the root
  of a checkout on a bare system, in `./run test --full wheel`.

`<!-- needs: TRAINER -->` anywhere on a page makes it a slow test, with that trainer on PYTHONPATH.

As a script, this prints the `installed` blocks of the pages that it is given.
"""

import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(
    r"^(?: *<!-- (?P<mark>file|quoted|message|installed)(?:: (?P<argument>\S+))? -->\n)?"
    r"(?P<indent> *)```(?P<language>.*)\n(?P<code>(?s:.*?))^(?P=indent)```$",
    re.MULTILINE,
)


class Block(NamedTuple):
    line: int
    language: str
    code: str
    mark: str | None
    argument: str | None


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            text.count("\n", 0, found.start("code")),
            found["language"],
            textwrap.dedent(found["code"]),
            found["mark"],
            found["argument"],
        )
        for found in FENCE.finditer(text)
    ]


def trainers_of(page):
    return re.findall(r"^<!-- needs: (\S+) -->", page.read_text(), re.MULTILINE)


def prose_of(page):
    return FENCE.sub("", page.read_text())


if __name__ == "__main__":
    for name in sys.argv[1:]:
        found = [block.code for block in blocks_of(ROOT / name) if block.mark == "installed"]
        if not found:
            sys.exit(f"{name} has no block that is marked as installed")
        print(*found, sep="")
