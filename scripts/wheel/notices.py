"""Adds to a wheel the licence of everything that is bundled in it or compiled into it."""

import argparse
import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

COMMON = Path("/usr/share/common-licenses")
COMPILED_IN = (
    "cccl",
    "cli11",
    "cuda-cudart-static_linux-64",
    "cuda-nvtx-dev",
    "eigen",
    "libboost-headers",
    "libgcc-devel_linux-64",
    "libstdcxx-devel_linux-64",
    "nlohmann_json",
)

INTRODUCTION = """\
FastTTS is under the MIT licence. This wheel also holds the software that is listed below, each part
under its own licence, whose text is in the folder of the same name beside this file.

The shared libraries are in fasttts.libs. Only their names and search paths were changed. You may
replace any of them with another build that has the same interface, under the same file name. Where
a folder has a recipe, that holds the build script and the patches that were applied to the source.
"""


class Notice(NamedTuple):
    name: str
    version: str
    licence: str
    source: str
    texts: list[Path]
    files: list[str]
    recipe: Path | None = None


def from_conda(record: Path) -> Notice:
    package = json.loads(record.read_text())
    info, licence = Path(package["extracted_package_dir"], "info"), package.get("license", "")
    tools = record.parents[1]
    texts = [each for each in info.glob("licenses/**/*") if each.is_file()]
    if "GCC-exception" in licence:  # GCC's packages keep their texts elsewhere.
        exception = tools / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"
        texts = [COMMON / "GPL-3", exception]
    if licence.startswith("LGPL-2.1"):  # soxr's own file only refers to the text.
        texts.append(COMMON / "LGPL-2.1")
    recipes = [info / "recipe" / name for name in ("rendered_recipe.yaml", "meta.yaml")]
    recipe = "".join(each.read_text() for each in recipes if each.exists())
    source = re.search(r"\burl:[\s-]+(http\S+)", recipe)
    return Notice(
        package["name"],
        package["version"],
        licence,
        source[1] if source else "",
        texts,
        [name for name in package["files"] if not (tools / name).is_symlink()],
        info / "recipe" if "GPL" in licence and "GCC-exception" not in licence else None,
    )


def from_debian(package: str, licence: str, *more_texts: Path) -> Notice:
    def query(*arguments: str) -> str:
        return subprocess.check_output(["dpkg-query", *arguments, package], text=True)

    name, version, home = query("-Wf", "${source:Package} ${source:Version} ${Homepage}").split()
    texts = [Path("/usr/share/doc", package, "copyright"), *more_texts]
    return Notice(name, version, licence, home, texts, query("-L").splitlines())


def from_nanobind() -> Notice:
    """It includes a hash map, whose licence is at the top of that map's header."""
    package = importlib.metadata.distribution("nanobind")
    files = package.files or []
    texts = [Path(each.locate()) for each in files if each.name in ("LICENSE", "robin_map.h")]
    home = "https://github.com/wjakob/nanobind"
    return Notice("nanobind", package.version, "BSD-3-Clause AND MIT", home, texts, [])


def notices_for(libraries: list[Path], tools: Path) -> list[Notice]:
    conda = {each.name: each for each in map(from_conda, tools.glob("conda-meta/*.json"))}
    highway = from_debian("libhwy-dev", "Apache-2.0", COMMON / "Apache-2.0")
    found = [highway, from_debian("libstb-dev", "MIT"), from_nanobind()]
    found += [conda[name] for name in COMPILED_IN]
    for library in libraries:
        # auditwheel has put a hash after the library's name.
        stem = re.sub(r"-[0-9a-f]{8}\.so.*", ".so", library.name)
        owners = [
            each
            for each in (highway, *conda.values())
            if any(re.match(rf"(/usr/lib/[^/]+|lib)/{re.escape(stem)}", f) for f in each.files)
        ]
        if not owners:
            sys.exit(f"Error: the wheel holds {library.name}, and its licence is not known")
        found += owners
    return sorted({each.name: each for each in found}.values())


def write(notices: list[Notice], folder: Path) -> None:
    entries = [INTRODUCTION]
    for notice in notices:
        if not notice.texts or not notice.source:
            sys.exit(f"Error: the licence or the source of {notice.name} was not found")
        (folder / notice.name).mkdir(parents=True)
        for text in notice.texts:
            with (folder / notice.name / text.name).open("ab") as file:
                file.write(text.read_bytes())
        if notice.recipe:
            shutil.copytree(notice.recipe, folder / notice.name / "recipe")
        entries.append(
            f"{notice.name} {notice.version}\n"
            f"  Licence: {notice.licence}\n  Source:  {notice.source}\n"
        )
    (folder / "README.txt").write_text("\n".join(entries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("tools", type=Path, help="the conda environment that it was built with")
    parser.add_argument("out", type=Path, help="the folder for the finished wheel")
    arguments = parser.parse_args()
    arguments.out.mkdir(exist_ok=True)
    wheel = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as temporary:
        subprocess.run([*wheel, "unpack", "-d", temporary, arguments.wheel], check=True)
        (unpacked,) = Path(temporary).iterdir()
        (metadata,) = unpacked.glob("*.dist-info")
        notices = notices_for(list(unpacked.glob("fasttts.libs/*")), arguments.tools)
        write(notices, metadata / "licenses" / "third-party")
        subprocess.run([*wheel, "pack", "-d", arguments.out, unpacked], check=True)


if __name__ == "__main__":
    main()
