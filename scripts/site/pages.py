"""MkDocs hooks that add the pages that are not in docs/, and point links at them.

These are the README, the Python reference, and each source file that the manual links to.
"""

import json
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
LINK = re.compile(r"(?<=\]\()(?!https:)[^)#\s]+(?=[^)]*\))")
LANGUAGES = {".cu": "cuda", ".cuh": "cuda", ".hpp": "cpp", ".txt": "cmake", ".sh": "bash"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [README, *DOCS.rglob("*.md")]
    linked = {
        (page.parent / to).resolve() for page in pages for to in LINK.findall(page.read_text())
    }
    for path in linked - {README}:
        if path.exists() and not path.is_relative_to(DOCS):
            hidden = InclusionLevel.NOT_IN_NAV
            files.append(
                File.generated(config, _uri(path), content=_listing(path), inclusion=hidden)
            )
    files.append(File.generated(config, "index.md", content=README.read_text()))
    files.append(File.generated(config, "python-reference.md", content=_python_reference()))
    # Doxygen writes over this file.
    files.append(File.generated(config, "cpp-reference/index.html", content=""))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    uri = page.file.src_uri
    if uri.startswith("source/"):
        page.meta["search"] = {"exclude": True}
        return markdown
    folder = ROOT if uri == "index.md" else (DOCS / uri).parent

    def moved(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        return os.path.relpath(_uri(target), Path(uri).parent) if target.exists() else link[0]

    return LINK.sub(moved, markdown)


def _uri(path: Path) -> str:
    if path == README:
        return "index.md"
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    return f"source/{path.relative_to(ROOT)}.md"


def _listing(path: Path) -> str:
    parts = [f"# `{path.relative_to(ROOT)}`"]
    for file in sorted(path.glob("*.*")) if path.is_dir() else [path]:
        language = LANGUAGES.get(file.suffix, file.suffix[1:])
        parts.append(f'````{language} title="{file.name}"\n{file.read_text()}````')
    return "\n\n".join(parts)


def _python_reference() -> str:
    compat = sorted((ROOT / "src/python/fasttts/compat").glob("[a-z]*.py"))
    parts = [
        "# Python reference",
        _module("fasttts", without="compat|__version__"),
        _module("fasttts.numpy", without="Clip|Corpus|Status"),
        "`fasttts.numpy` also has `Clip`, `Corpus` and `Status`, which are the classes above.",
        *(_module(f"fasttts.compat.{each.stem}") for each in compat),
    ]
    return "\n\n".join(parts)


def _module(name: str, without: str = "") -> str:
    options = {"filters": ["!^_", "!^extra_repr$", f"!^({without})$"]}
    return f"::: {name}\n    options: {json.dumps(options)}"
