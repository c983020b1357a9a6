"""The manual's examples run or are quoted from tested code, and its links lead somewhere."""

import re
import textwrap
from pathlib import Path

import pytest
import torch

from fasttts._patch.rules import RULES

ROOT = Path(__file__).parents[2]


def blocks(language, page="README.md"):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def is_quoted_from(path, block):
    """Whether the block is a run of whole lines of the file, at any depth of indentation."""
    source = "\n" + (ROOT / path).read_text()
    return any("\n" + textwrap.indent(block, " " * depth) in source for depth in (0, 2, 4))


def test_the_python_example_runs(capsys):
    exec(blocks("python")[0], names := {})
    assert names["found"].durations.sum(1).tolist() == names["frames"].tolist()
    assert "Host reads per step: 0" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["layers", "flows", "vocoder", "xl-attention"])
def test_each_example_of_a_layer_runs_and_gives_finite_gradients(page):
    for block in blocks("python", f"docs/{page}.md"):
        exec(block, names := {})
        found = [each for value in names.values() for each in gradients_in(value)]
        assert found, block
        assert all(gradient.isfinite().all() for gradient in found), block


def test_the_example_of_whole_loops_reaches_every_parameter():
    exec(blocks("python", "docs/decoder.md")[0], names := {})
    assert names["spoken"].shape == (20, 2, 1024)
    found = [each for value in names.values() for each in gradients_in(value)]
    assert len(found) == 13
    assert all(gradient.isfinite().all() and gradient.any() for gradient in found)


def gradients_in(value):
    if isinstance(value, torch.nn.Module):
        value = list(value.parameters())
    tensors = value if isinstance(value, list) else [value]
    leaves = [each for each in tensors if isinstance(each, torch.Tensor) and each.is_leaf]
    return [leaf.grad for leaf in leaves if leaf.grad is not None]


def test_the_example_of_the_gate_computes_its_formula():
    exec(blocks("python", "docs/layers.md")[0], names := {})
    a, b = (names["x"] + names["speaker"]).chunk(2, 1)
    expected = a.tanh() * b.sigmoid()
    assert expected.shape == (16, 192, 1001)
    torch.testing.assert_close(names["out"], expected)
    torch.testing.assert_close(names["x"].grad, *torch.autograd.grad(expected.sum(), names["x"]))


def test_the_cpp_example_is_part_of_a_tested_program():
    (block,) = blocks("cpp")
    assert is_quoted_from("examples/quick_start.cpp", block)


def test_the_example_of_for_each_is_part_of_a_tested_program():
    (block,) = blocks("cpp", "docs/cpp.md")
    for paragraph in block.split("\n\n"):
        assert is_quoted_from("examples/own_operation/main.cu", paragraph.rstrip() + "\n")


def test_each_step_of_adding_an_operation_quotes_the_file_that_it_names():
    text = (ROOT / "docs/development.md").read_text()
    steps = re.findall(r"^### \d\. (.*?)(?=^##)", text, re.DOTALL | re.MULTILINE)
    assert len(steps) == 6
    for step in steps:
        path = re.findall(r"\]\(\.\./(.*?)\)", step)[0]
        quoted = re.findall(r"```\w+\n(.*?)```", step, re.DOTALL)
        assert quoted
        for block in quoted:
            assert is_quoted_from(path, block), f"{path} does not have:\n{block}"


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


def test_every_rule_of_patch_is_listed():
    page = (ROOT / "docs/trainers/rules.md").read_text()
    table = page.partition("\n## ")[0]
    names = " ".join(re.findall(r"^\| ([^|]*)", table, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", names)) == sorted(RULES)
