"""The manual's examples run or are quoted from tested code, and its links lead somewhere.

`manual.py` describes how a page says what to do with each block.
"""

import functools
import multiprocessing
import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import catalog
import fasttts
import tones
from fasttts._patch.rules import RULES
from manual import PAGES, ROOT, Block, blocks_of, prose_of, trainers_of

PROGRAMS = Path(fasttts.__file__).parents[2] / "bin"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    tones.write_corpus(folder)
    return folder


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """A folder with the commands that installing the package would make."""
    folder = tmp_path_factory.mktemp("commands")
    entries = re.findall(
        r'^(fasttts-\w+) = "(.*):(.*)"', (ROOT / "pyproject.toml").read_text(), re.M
    )
    for name, module, function in entries:
        script = f"#!{sys.executable}\nimport sys, {module}\nsys.exit({module}.{function}())\n"
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return folder


def is_quoted_from(path, code):
    """Whether each paragraph is a run of whole lines of the file, at any depth of indentation."""
    source = "\n" + (ROOT / path).read_text()
    return all(
        any(f"\n{textwrap.indent(paragraph, ' ' * depth)}\n" in source for depth in range(0, 13, 2))
        for paragraph in re.split(r"\n{2,}", code.rstrip())
    )


@functools.cache
def messages():
    """Our sources, with adjacent string literals joined."""
    files = [ROOT / "CMakeLists.txt", ROOT / "run"]
    for folder in ("cmake", "examples", "include", "kernels", "scripts", "src"):
        files += [each for each in (ROOT / folder).rglob("*.*") if each.suffix != ".pyc"]
    text = "\n".join(each.read_text() for each in files if each.is_file())
    return re.sub(r'"\s+f?"', "", text).replace('\\"', '"')


def check_usage(line):
    usage = subprocess.run([ROOT / "run", "--help"], capture_output=True, text=True).stdout
    command, *rest = line.partition("#")[0].split()[1:]
    entries = re.findall(rf"^\./run {command}\b.*?(?=^\./run|\Z)", usage, re.M | re.DOTALL)
    assert entries, line
    for word in rest:
        is_part = "PART" in "".join(entries) and word.isidentifier()
        assert word in "".join(entries) or not (word.startswith("--") or is_part), line


def run_script(path):
    """Runs in a process of its own. Whatever gradients the script leaves must be finite."""
    os.chdir(path.parent)
    sys.path.insert(0, str(path.parent))
    torch.manual_seed(0)
    for name, value in runpy.run_path(str(path), run_name="__main__").items():
        for each in value.parameters() if isinstance(value, torch.nn.Module) else [value]:
            if isinstance(each, torch.Tensor) and each.is_leaf and each.grad is not None:
                assert each.grad.isfinite().all(), name


class Reader:
    """Follows one page from top to bottom."""

    def __init__(self, folder, commands, trainers):
        self.folder, self.trainers = folder, trainers
        programs = commands, PROGRAMS, Path(sys.executable).parent, os.environ["PATH"]
        packages = *os.environ.get("PYTHONPATH", "").split(os.pathsep), *trainers
        self.environment = os.environ | {
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in packages if each),
        }

    def follow(self, block, later=()):
        match block.mark, block.language:
            case "file", _:
                assert any(Path(block.argument).stem in each.code for each in later)
                (self.folder / block.argument).write_text(block.code)
            case "quoted", _:
                assert is_quoted_from(block.argument, block.code), block.code
            case "message", "text":
                for part in re.split(r"\n|\.\.\.", block.code):
                    is_ours = part.strip() in messages()
                    assert is_ours, part
            case None, "python":
                self.run_python(block)
            case None, "sh":
                self.run_shell(block.code.replace("\\\n", ""))
            case found:
                assert found in [(None, "text"), ("installed", "sh")], f"line {block.line}"

    def run_python(self, block):
        script = self.folder / f"line_{block.line}.py"
        script.write_text(block.code)
        if self.trainers:
            return self.run_shell(f"python {script.name}")
        # Importing torch again for each example would take longer than the examples do.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", "torch._dynamo", "fasttts._patch.rules"])
        process = context.Process(target=run_and_record, args=(script,))
        process.start()
        process.join(300)
        process.kill()
        assert process.exitcode == 0, script.with_suffix(".log").read_text()

    def run_shell(self, code):
        for line in re.findall(r"^\./run .*", code, re.M):
            check_usage(line)
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", re.sub(r"(?m)^\./run .*", "", code)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert result.returncode == 0, code + result.stdout + result.stderr


def run_and_record(script):
    with script.with_suffix(".log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    run_script(script)


def case_of(page):
    marks = [pytest.mark.slow] if trainers_of(page) else []
    return pytest.param(page, id=str(page.relative_to(ROOT).with_suffix("")), marks=marks)


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if blocks_of(page)])
def test_the_examples_of(page, corpus, commands, tmp_path):
    try:
        trainers = [catalog.folder_of(name) for name in trainers_of(page)]
    except LookupError as absent:
        pytest.skip(str(absent))
    shutil.copytree(corpus, tmp_path / "LJSpeech-1.1")
    reader, blocks = Reader(tmp_path, commands, trainers), blocks_of(page)
    for index, block in enumerate(blocks):
        reader.follow(block, blocks[index + 1 :])


@pytest.mark.parametrize(
    ("language", "code", "mark", "argument"),
    [
        ("python", "loader.close()\n", None, None),
        (
            "python",
            "import torch\nx = torch.zeros(1).requires_grad_()\nx.sqrt().backward()",
            None,
            None,
        ),
        ("python", "pass\n", "file", "unused.py"),
        ("sh", "false\ntrue\n", None, None),
        ("sh", "./run test --full nothing\n", None, None),
        ("cpp", "int main() {}\n", None, None),
        ("cpp", "int main() {}\n", "quoted", "examples/quick_start.cpp"),
        ("text", "no source says ... anything of this kind\n", "message", None),
        ("", "a fence with no language\n", None, None),
    ],
)
def test_a_broken_example_fails(language, code, mark, argument, commands, tmp_path):
    with pytest.raises(AssertionError):
        Reader(tmp_path, commands, []).follow(Block(1, language, code, mark, argument))


def test_the_bare_system_runs_every_page_that_installs():
    script = (ROOT / "scripts/wheel/test.sh").read_text()
    for page in PAGES:
        if any(block.mark == "installed" for block in blocks_of(page)):
            assert str(page.relative_to(ROOT)) in script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    assert "```" not in prose_of(page)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target).lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{file}#{anchor}"


def test_every_rule_of_patch_is_listed():
    page = (ROOT / "docs/trainers/rules.md").read_text()
    table = re.search(r"(^\|.*\n)+", page, re.MULTILINE)[0]
    names = " ".join(re.findall(r"^\| ([^|]*)", table, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", names)) == sorted(RULES)
