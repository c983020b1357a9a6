"""What a release wheel holds. `./run test --full wheel` runs this where one is installed."""

import importlib.metadata
import re
import sys
from pathlib import Path

import pytest

from fasttts import _native

LIBRARIES = Path(_native.__file__).parents[1] / "fasttts.libs"
if not LIBRARIES.exists():
    pytest.skip("needs a release wheel: ./run test --full wheel", allow_module_level=True)
PACKAGE = importlib.metadata.distribution("fasttts")


def test_it_serves_every_supported_gpu_and_has_every_part():
    built = _native.cuda_architectures.replace("-real", "").split()
    assert built == ["70", "75", "80", "86", "90", "100", "120"]
    assert _native.has_audio
    assert _native.has_programs


def test_its_tags():
    python = (
        "cp312-abi3" if sys.version_info >= (3, 12) else "cp3{0}-cp3{0}".format(sys.version_info[1])
    )
    tags = re.findall(r"^Tag: (.*)", PACKAGE.read_text("WHEEL"), re.MULTILINE)
    assert tags == [f"{python}-manylinux_2_28_x86_64"]


def test_it_loads_its_own_libraries():
    loaded = Path("/proc/self/maps").read_text()
    for name in ("hwy", "sndfile", "soxr"):
        assert f"{LIBRARIES}/lib{name}-" in loaded


def test_each_library_comes_with_its_licence_and_source():
    index = PACKAGE.read_text("licenses/third-party/README.txt")
    listed = dict(re.findall(r"^(\S+) .*\n  Licence: (.+)\n  Source:  http", index, re.MULTILINE))
    for library in LIBRARIES.iterdir():
        name = re.match(r"lib(?:mp3)?([a-z]+?)(?:enc)?(?:123)?-", library.name.lower())[1]
        assert any(name.replace("hwy", "highway") in each for each in listed), library.name
    for name, licence in listed.items():
        files = [each for each in PACKAGE.files if f"/third-party/{name}/" in str(each)]
        assert any(each.size > 200 for each in files), name
        assert "LGPL" not in licence or any("recipe" in each.parts for each in files), name
