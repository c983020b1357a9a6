# ./run docs

pictures() {
  build_dev
  need_piper
  with_package dev/python scripts/pictures/main.py
}

# It reads only the sources, so it compiles nothing.
site() {
  local environment=$root/build/site-tools
  need_packages doxygen python3-venv
  if ! cmp -s scripts/site/requirements.txt "$environment/requirements.txt"; then
    say "Installing MkDocs in build/site-tools"
    python3 -m venv "$environment"
    "$environment/bin/python" -m pip install -q -r scripts/site/requirements.txt
    cp scripts/site/requirements.txt "$environment"
  fi
  NO_MKDOCS_2_WARNING=1 PATH=$environment/bin:$PATH \
    mkdocs build --strict --config-file scripts/site/mkdocs.yml
  doxygen scripts/site/Doxyfile
  say "Open build/site/index.html in a browser"
}

test_docs() {
  local name
  site
  sed -n '/^__all__/,$p' src/python/fasttts/__init__.py | grep -oP '"\K(?!compat)[A-Za-z]\w+(?=")' |
    while read -r name; do
      grep -q "id=\"fasttts.$name\"" build/site/python-reference.html || die "the reference lacks $name"
    done
}
