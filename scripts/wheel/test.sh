# ./run test --full wheel: uses the wheels on a bare Debian system, as the manual tells a user to.

# on_bare_system <script> runs it there as root, in a copy of the checkout. The mounts end with it.
on_bare_system() {
  # shellcheck disable=SC2016
  unshare --mount bash -euc '
    for shared in /dev /proc /etc/hosts /etc/resolv.conf "${@:3}"; do
      [[ -e $1$shared ]] || mkdir -p "$1$shared"
      mount --rbind "$shared" "$1$shared"
    done
    exec env -i HOME=/root PATH=/usr/local/bin:/usr/bin:/usr/sbin LANG=C.UTF-8 \
      DEBIAN_FRONTEND=noninteractive ORT_DISABLE_TELEMETRY=1 PIP_CERT=/etc/ssl/host.crt \
      OMP_NUM_THREADS=1 PIP_NO_COMPILE=0 PIP_QUIET=1 PIP_ROOT_USER_ACTION=ignore \
      chroot "$1" bash -euxo pipefail -c "cd /root/fasttts && $2"' \
    - "$system" "$1" "${@:2}" </dev/null
}

make_bare_system() {
  local name
  need_packages debootstrap git
  say "Installing a minimal Debian in build/wheel/system"
  rm -rf --one-file-system "$system"
  debootstrap --variant=minbase --include=python3-venv,sudo bookworm "$system" >/dev/null
  touch "$system/etc/hosts"
  cp -L /etc/ssl/certs/ca-certificates.crt "$system/etc/ssl/host.crt"
  mkdir "$system/root/fasttts"
  { git ls-files -zco --exclude-standard && printf '%s\0' dist/*.whl; } |
    xargs -0 cp --parents -t "$system/root/fasttts"
  on_bare_system 'python3 tests/python/tones.py LJSpeech-1.1'
  for name in g++ libgomp1 libhwy1 libsndfile1 libsoxr0; do
    if dpkg --root "$system" --status "$name" >/dev/null 2>&1; then die "the bare system has $name"; fi
  done
}

# with_cpu_torch <python version>
with_cpu_torch() {
  local environment=$root/build/wheel/cpu-$1
  need_environment "$environment" "python=$1" pip pytorch-cpu numpy pytest
  local shared=("$environment") data
  if data=$(realpath -e "$FASTTTS_TEST_DATA" 2>/dev/null); then shared+=("$data"); fi
  on_bare_system "export PATH=$environment/bin:\$PATH FASTTTS_TEST_DATA=$data
    pip install --no-index --no-deps --force-reinstall --find-links dist fasttts
    python -m fasttts
    fasttts-align --corpus LJSpeech-1.1/metadata.csv --format ljspeech --textgrids
    fasttts-features --corpus LJSpeech-1.1/metadata.csv --format ljspeech --recipe vits
    python -m pytest -q -m 'not gpu and not slow' \
      tests/python/test_{data,main,numpy,patch_attention,patch_search,programs,wheel}.py" "${shared[@]}"
}

# follow <page>... runs the pages' own commands, in one shell.
follow() {
  local commands
  commands=$(on_bare_system "python3 tests/python/manual.py $*")
  on_bare_system "apt-get update -qq; $commands"
}

test_wheel() {
  local system=$root/build/wheel/system
  if ! has micromamba || ((EUID != 0)); then
    echo "not run: the wheels on a bare system, which needs micromamba, and root for chroot"
    return
  fi
  wheels
  make_bare_system
  with_cpu_torch 3.10
  with_cpu_torch 3.13 # The stable ABI's wheel was built with 3.12.
  follow README.md docs/tutorials/cpp.md docs/install.md # With Python 3.11 and PyPI's CUDA torch.
}
