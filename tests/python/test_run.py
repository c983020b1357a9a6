"""`python -m fasttts run`. Each process imports torch, so one script tries several things."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from fasttts import __main__

NORM = """
def norm_of(parameters):
    total = 0.0
    for parameter in parameters:
        if parameter.grad is not None:
            total += parameter.grad.norm(2).item() ** 2
    return total**0.5
"""

# The norm is a tensor where it is replaced, and a float where it is not.
TRAINER = f"""
import json, multiprocessing, os, subprocess, sys
import torch
import helpers
{NORM}
def tell(who):
    from fasttts._patch import hook
    weight = torch.nn.Parameter(torch.ones(3))
    weight.sum().backward()
    replaced = [torch.is_tensor(f([weight])) for f in (helpers.norm_of, norm_of)]
    os.write(1, (json.dumps([who, *replaced, "mel" in hook.selected]) + "\\n").encode())
    return weight

def train(who):
    torch.optim.SGD([tell(who)], 0.1).step()

class Clips(torch.utils.data.Dataset):
    def __init__(self, who):
        self.who = who
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return tell(self.who).detach()

def rank(index, *methods):
    for method in methods:
        list(torch.utils.data.DataLoader(
            Clips(method), num_workers=1, multiprocessing_context=method))
    train("rank")
"""


@pytest.fixture
def python(tmp_path):
    """Writes files, and runs Python in their folder."""

    def run(files, *arguments, **variables):
        for name, text in {"helpers.py": NORM, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


RUN = "-m", "fasttts", "run"


def told(result):
    assert result.returncode == 0, result.stderr
    assert "replaced nothing" not in result.stderr
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    return {who: rest for who, *rest in lines}


SURROUNDINGS = """
import pickle, sys
class Own: ...
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), sys.modules["__main__"].Own is type(pickle.loads(pickle.dumps(Own()))))
def fail():
    raise {}
fail()
"""


@pytest.mark.parametrize(
    ("target", "error", "code"),
    [
        (["app/train.py"], "ValueError('bad')", 1),
        (["-m", "app.train"], "KeyboardInterrupt", -signal.SIGINT),
        pytest.param(["app/train.py"], "SystemExit(7)", 7, marks=pytest.mark.slow),
        pytest.param(["app"], "SystemExit('no data')", 1, marks=pytest.mark.slow),
    ],
)
def test_the_script_sees_what_python_gives_it(python, target, error, code):
    files = dict.fromkeys(["app/train.py", "app/__main__.py"], SURROUNDINGS.format(error))
    arguments = *target, "--only", "x", "-m", "base", "--", "--report", "-h"
    stock, ours = python(files, *arguments), python(files, *RUN, *arguments)
    assert stock.returncode == code
    assert (ours.returncode, ours.stdout, ours.stderr) == (code, stock.stdout, stock.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "there is no script 'absent.py'"),
        (["--skip", "mel,mell", __file__], "there is no rule 'mell'. The rules are search, "),
        (["--report"], "give it a script"),
        (["-m"], "give it a script"),
        (["--reports", __file__], "unrecognized arguments: --reports"),
    ],
)
def test_a_wrong_command_is_explained(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["fasttts", "run", *arguments])
    with pytest.raises(SystemExit, match="2"):
        __main__.main()
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "methods", [("fork",), pytest.param(("spawn", "forkserver"), marks=pytest.mark.slow)]
)
def test_spawned_ranks_and_their_workers_are_patched(python, methods):
    main = f"""
import fasttts
fasttts.patch(only=["mel"])
if __name__ == "__main__":
    torch.multiprocessing.spawn(rank, {methods})
"""
    result = python({"train.py": TRAINER + main}, *RUN, "--skip=mel", "--report", "train.py")
    assert told(result) == {who: [True, True, False] for who in ("rank", *methods)}
    assert "keeps the rules that the command line chose" in result.stderr
    assert result.stderr.count("the report of process") == 1
    assert "train.norm_of [gradient_norm]" in result.stderr


def test_a_launcher_reaches_its_ranks_and_no_other_python(python, tmp_path):
    launcher = """
    import subprocess, sys
    for script in ("other.py", sys.argv[1].partition("=")[2]):
        subprocess.run([sys.executable, "-u", script], check=True)
    """
    files = {
        "tools/launcher.py": launcher,
        "other.py": """
        import json, sys
        print(json.dumps(["other", "torch" in sys.modules, sys.mine]))
        """,
        "train.py": TRAINER + "assert sys.mine\ntrain('rank')",
        "site/sitecustomize.py": "import sys; sys.mine = True",
    }
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    arguments = "--skip", "mel", "tools/launcher.py", "--script=train.py"
    result = python(files, *RUN, *arguments, PYTHONPATH=path)
    assert told(result) == {"other": [False, True], "rank": [True, True, False]}
    assert result.stderr.count("fasttts: 2 places are replaced, and 0 left.") == 1


@pytest.mark.slow
def test_a_module_that_runs_itself_again_is_patched(python):
    main = """
if sys.argv[1:]:
    train("second")
    os._exit(0)
subprocess.run([sys.executable, "-m", __spec__.name, "again"], check=True)
forked = multiprocessing.get_context("fork").Process(target=train, args=["forked"])
forked.start()
forked.join()
"""
    files = {"app/__main__.py": TRAINER + main}
    files["gan.py"] = files["app/gan.py"] = "class DiscriminatorP: ..."
    result = python(files, *RUN, "--report", "-m", "app")
    assert told(result) == {who: [True, True, True] for who in ("second", "forked")}
    assert result.stderr.count("the report of process") == 2


@pytest.mark.slow
def test_it_runs_under_torchrun(python):
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"
    files = {"train.py": TRAINER + "train(os.environ['RANK'])"}
    result = python(files, *torchrun, "--local-addr=127.0.0.1", *RUN, "--skip", "mel", "train.py")
    assert told(result) == {who: [True, True, False] for who in "01"}


def test_a_call_of_patch_reaches_spawned_ranks(python):
    main = """
if __name__ == "__main__":
    import fasttts
    fasttts.patch(skip="mel")
    torch.multiprocessing.spawn(rank)
"""
    assert told(python({"train.py": TRAINER + main}, "train.py")) == {"rank": [True, False, False]}


@pytest.mark.slow
def test_it_warns_of_a_script_with_nothing_to_replace(python):
    assert "has replaced nothing" in python({"train.py": "pass"}, *RUN, "train.py").stderr
