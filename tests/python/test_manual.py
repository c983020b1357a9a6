"""The README's examples work, and every link in the manual leads somewhere."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert found
    return found


def test_the_python_example_runs(capsys):
    exec(blocks("python")[0], names := {})
    assert names["found"].durations.sum(1).tolist() == names["frames"].tolist()
    assert "Host reads per step: 0" in capsys.readouterr().out


def test_the_cpp_example_is_part_of_a_tested_program():
    (block,) = blocks("cpp")
    assert textwrap.indent(block, "  ") in (ROOT / "examples/quick_start.cpp").read_text()


def test_links():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"
