# ./run lint

# Sets $clang_tidy. Version 22 skips system headers, and so takes a third of the time of Debian's.
need_clang_tidy() {
  if ! has micromamba; then
    need_packages clang-tidy
    clang_tidy=clang-tidy
    return
  fi
  clang_tidy=$root/build/clang/bin/clang-tidy
  [[ -x $clang_tidy ]] && return
  say "Installing clang-tidy in build/clang, from conda-forge"
  micromamba create -qy -p "$root/build/clang" -c conda-forge clang-tools=22 clang-22 >/dev/null
}

lint() {
  need_packages "${test_packages[@]}" clang-format git shellcheck
  need_clang_tidy
  need_python
  say "clang-format, ruff, mypy and shellcheck"
  git ls-files -zco --exclude-standard '*.cpp' '*.hpp' '*.h' '*.cu' '*.cuh' |
    xargs -0 clang-format --dry-run --Werror
  "$python" -m ruff format --check --quiet
  "$python" -m ruff check --quiet
  "$python" -m mypy
  shellcheck --external-sources --check-sourced run .ci/run

  say "clang-tidy"
  cmake --preset lint -DFASTTTS_PYTHON=ON -DPython_EXECUTABLE="$python" >/dev/null
  # Each of our files once, however many programs it is compiled for.
  "$python" - <<'PYTHON' | xargs -0 -n 1 -P "$(nproc)" "$clang_tidy" --quiet -p build/lint
import json, pathlib

database = pathlib.Path("build/lint/compile_commands.json")
commands = {
    command["file"]: command
    for command in json.loads(database.read_text())
    if "nanobind-static" not in command["command"].rpartition(" -o ")[2]
}
database.write_text(json.dumps(list(commands.values())))
print(*commands, sep="\0", end="")
PYTHON
}
