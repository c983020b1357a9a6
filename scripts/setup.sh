# Installing and building, for ./run.

demo_packages=(g++ cmake ninja-build libhwy-dev libsndfile1-dev libsoxr-dev libeigen3-dev
  libcli11-dev nlohmann-json3-dev libstb-dev libboost-dev zlib1g-dev)
test_packages=("${demo_packages[@]}" doctest-dev libboost-context-dev libbenchmark-dev
  libgloo-dev iproute2)

export FASTTTS_TEST_DATA=${FASTTTS_TEST_DATA:-$root/../shared/data}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'Error: %s\n' "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }
has_gpu() { nvidia-smi --list-gpus >/dev/null 2>&1; }

if ! has nvcc && [[ -x /usr/local/cuda/bin/nvcc ]]; then PATH=$PATH:/usr/local/cuda/bin; fi

need_packages() {
  if ! has apt-get; then
    say "This is not Debian or Ubuntu. If the build stops, install your system's versions of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    has sudo || die "ask an administrator to run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Sets $python to an interpreter with PyTorch and the development tools.
need_python() {
  python=${FASTTTS_PYTHON:-$root/build/env/bin/python}
  [[ -n ${FASTTTS_PYTHON:-} ]] && return
  cmp -s scripts/requirements.txt build/env/requirements.txt && return
  if [[ ! -x $python ]]; then
    if has micromamba; then
      say "Installing Python and a CPU build of PyTorch in build/env, from conda-forge"
      micromamba create -qy -p "$root/build/env" -c conda-forge \
        python=3.11 pip pytorch-cpu torchaudio librosa >/dev/null
    else
      need_packages python3-dev python3-venv
      python3 -m venv build/env
    fi
  fi
  say "Installing scripts/requirements.txt in build/env"
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q -r scripts/requirements.txt
  cp scripts/requirements.txt build/env/
}

# NVIDIA publishes these headers as Python packages: cuDNN's frontend, and CuTe for one test.
cudnn_frontend=nvidia-cudnn-frontend==1.18.0
cute=nvidia-cutlass==4.2.0.0

# install_alone <folder> <package>... A folder of headers then serves as a CMAKE_PREFIX_PATH.
install_alone() {
  say "Installing ${*:2} in $1"
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q --disable-pip-version-check --no-deps \
    --no-compile --target "$@"
}

export FASTTTS_TRAINERS=${FASTTTS_TRAINERS:+$FASTTTS_TRAINERS:}$root/build/trainers

# The trainers that have packages. Their own requirements pin other versions of ours, so are left out.
need_espnet() {
  [[ -d build/trainers/espnet ]] ||
    PIP_IGNORE_REQUIRES_PYTHON=1 install_alone build/trainers/espnet espnet==202511
}

need_matcha() {
  # Its one wheel serves any Python, since its compiled search is never loaded.
  [[ -d build/trainers/Matcha-TTS ]] || PIP_PYTHON_VERSION=3.10 PIP_PLATFORM=manylinux1_x86_64 \
    install_alone build/trainers/Matcha-TTS matcha-tts==0.0.7.2
  need_requirements matcha
}

need_piper() {
  [[ -d build/trainers/piper ]] || install_alone build/trainers/piper piper-tts==1.8.0
  need_requirements piper
}

need_coqui() {
  [[ -d build/trainers/coqui ]] || install_alone build/trainers/coqui coqui-tts==0.28.0
  need_requirements coqui
}

# need_requirements <trainer> installs what it imports, in our own environment only.
need_requirements() {
  local file=requirements-$1.txt
  [[ $python == "$root"/build/env/* ]] || return 0
  cmp -s "scripts/$file" "build/env/$file" && return
  say "Installing scripts/$file in build/env"
  "$python" -m pip list --disable-pip-version-check --format=freeze |
    grep -E '^(torch|torchaudio|numpy|librosa)==' >build/env/constraints.txt
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q -r "scripts/$file" -c build/env/constraints.txt
  cp "scripts/$file" build/env/
}

# configure <preset> [cmake options...]
configure() {
  say "Building build/$1"
  cmake --preset "$@" --no-warn-unused-cli -DFASTTTS_TEST_DATA="$FASTTTS_TEST_DATA" |
    grep -E '^-- (FastTTS |  )' >&2
}

# build <preset> [cmake options...]
build() {
  configure "$@"
  cmake --build "build/$1" --parallel "$(nproc)" >&2
}

configure_dev() {
  need_packages "${test_packages[@]}"
  need_python
  if has nvcc && [[ ! -d build/headers ]]; then
    install_alone build/headers "$cudnn_frontend" "$cute"
  fi
  configure dev -DFASTTTS_PYTHON=ON -DPython_EXECUTABLE="$python" -DCMAKE_PREFIX_PATH="$root/build/headers"
}

build_dev() {
  configure_dev
  cmake --build build/dev --parallel "$(nproc)" >&2
}

# with_package <folder> [python arguments...] runs Python with the fasttts in that folder of build/.
# With a build's emulated/ in place of its python/, PyTorch also has two emulated GPUs.
with_package() {
  PYTHONPATH=$root/build/$1${PYTHONPATH:+:$PYTHONPATH} "$python" "${@:2}"
}

# with_tensorflow <python arguments...> runs the dev build in a Python with TensorFlow and no torch.
with_tensorflow() {
  local environment=$root/build/tensorflow
  if [[ ! -e $environment/installed ]]; then
    say "Installing TensorFlow and librosa in build/tensorflow"
    "$python" -m venv "$environment"
    "$environment/bin/python" -m pip install -q --disable-pip-version-check --no-compile \
      tensorflow-cpu librosa pyyaml
    touch "$environment/installed"
  fi
  python=$environment/bin/python with_package dev/python "$@"
}

no_emulator="PyTorch on the emulator needs a CPU build of PyTorch 2.10 or later. Install micromamba \
and remove build/env, or name a Python that has one in FASTTTS_PYTHON."

# can_emulate <build>
can_emulate() { [[ -e build/$1/emulated/sitecustomize.py ]]; }
