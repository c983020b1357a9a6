# ./run gpu-check

failures=()

# Carries on after a failure, since time on a GPU is scarce.
step() {
  local began=$SECONDS
  say "$1"
  "${@:2}" || failures+=("$1")
  say "$1 took $((SECONDS - began)) s"
}

# These time nothing, so they share the GPU. Each one's output is shown once it has ended.
checks_side_by_side() {
  local name tool failed=0
  local -A jobs
  OMP_NUM_THREADS=4 with_package gpu -m pytest -q -m 'not slow' >build/gpu/pytest.log 2>&1 &
  jobs[pytest]=$!
  for tool in memcheck synccheck initcheck racecheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 build/gpu/bin/test_gpu \
      --test-suite-exclude=data,slow --test-case-exclude='cudnn*,ranks:*' >build/gpu/$tool.log 2>&1 &
    jobs[$tool]=$!
  done
  for name in "${!jobs[@]}"; do
    if wait "${jobs[$name]}"; then say "$name passed"; else say "$name FAILED" && failed=1; fi
    cat "build/gpu/$name.log"
  done
  return $failed
}

gpu_check() {
  has nvcc || die "nvcc is not on PATH: install the CUDA toolkit, version 12 or later"
  [[ -n ${CUDAARCHS:-} ]] || has_gpu ||
    die "nvidia-smi finds no GPU. To pack this check for another machine: ./run gpu-check --bundle DIR"
  python=${FASTTTS_PYTHON:-$(command -v python3)}
  "$python" -c 'import torch' || die "$python has no PyTorch: set FASTTTS_PYTHON to one that has"

  if [[ -d bundled ]]; then
    export CMAKE_PREFIX_PATH=$root/bundled
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$root/bundled/lib
    export PYTHONPATH=$root/bundled/python
  else
    need_packages "${test_packages[@]}"
    export PYTHONPATH=$root/build/gpu-tools
    [[ -d $PYTHONPATH ]] || install_python_tools "$PYTHONPATH"
    export CMAKE_PREFIX_PATH=$root/build/headers
    [[ -d build/headers ]] || install_alone build/headers "$cudnn_frontend" "$cute"
  fi
  local architecture=${CUDAARCHS:-$(nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader)}
  cmake -S . -B build/gpu -DFASTTTS_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${architecture/./}" \
    -DCMAKE_CUDA_FLAGS=-lineinfo -DFASTTTS_TESTS=ON -DFASTTTS_EMULATOR=OFF \
    -DFASTTTS_BENCHMARKS=ON -DFASTTTS_PYTHON=ON -DPython_EXECUTABLE="$python"
  cmake --build build/gpu --parallel "$(nproc)" --target \
    test_gpu bench_gpu extract_features forced_aligner train_aligner _native
  say "Building took $SECONDS s"

  export FASTTTS_REQUIRE_GPU=1
  local tests=(build/gpu/bin/test_gpu)
  step "primitives" "${tests[@]}" --test-case='simt:*'
  step "kernels" "${tests[@]}" --test-suite-exclude=data
  step "demo" build/gpu/bin/forced_aligner --out build/gpu/demo
  step "python -m fasttts" with_package gpu -m fasttts
  step "native benchmarks" build/gpu/bin/bench_gpu
  step "benchmarks against peers" with_package gpu bench/peers/main.py --device cuda
  step "real trainers" with_package gpu bench/trainers/compare.py --device cuda --batch 16
  step "PyTorch tests and compute-sanitizer" checks_side_by_side
  ((${#failures[@]} == 0)) || die "failed:$(printf ' [%s]' "${failures[@]}")"
  say "All passed in $SECONDS s"
}

# Pure Python, apart from the Cython peer, which is added for each version that has a wheel.
install_python_tools() {
  say "Installing nanobind, pytest and the Cython peer in $1"
  local pip=("$python" -m pip --quiet --disable-pip-version-check) version wheels
  PIP_ROOT_USER_ACTION=ignore "${pip[@]}" install --no-compile --target "$1" nanobind pytest
  wheels=$(mktemp -d)
  for version in 3.10 3.11 3.12 3.13; do
    if "${pip[@]}" download --no-deps --only-binary :all: --python-version "$version" \
      --dest "$wheels/$version" monotonic-alignment-search; then
      "$python" -m zipfile --extract "$wheels/$version"/*.whl "$1"
    fi
  done
  rm -r "$wheels"
}

write_bundle() {
  local bundle=$1 header library
  [[ ! -e $bundle || -z $(ls -A "$bundle") ]] || die "$bundle is not empty"
  has apt-get || die "a bundle is made from Debian's or Ubuntu's packages"
  need_packages "${test_packages[@]}" git python3-pip
  python=${FASTTTS_PYTHON:-$(command -v python3)}

  git ls-files -zco --exclude-standard | {
    mapfile -d '' sources
    mkdir -p "$bundle"/bundled/{include,lib}
    cp --parents -t "$bundle" -- "${sources[@]}"
  }
  for header in benchmark CLI doctest eigen3 hwy nlohmann sndfile.h sndfile.hh soxr.h stb; do
    cp -rL "/usr/include/$header" "$bundle/bundled/include"
  done
  # Of Boost, only what the ring includes.
  g++ -M -Iinclude -x c++ include/fasttts/data/ring.hpp | grep -o 'boost/[^ ]*' |
    (cd /usr/include && xargs cp -r --parents -t "$bundle/bundled/include" boost/config boost/predef)
  for library in benchmark hwy sndfile soxr stb; do
    library=$(g++ -print-file-name="lib$library.so")
    # Under its soname, with all that it loads but the C and C++ runtimes.
    soname=$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')
    cp -L "$library" "$bundle/bundled/lib/$soname"
    ln -s "$soname" "$bundle/bundled/lib/${library##*/}"
    ldd "$library" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|gcc_s|gomp|stdc\+\+)\.so/ { print $3 }' |
      xargs -r cp -L -t "$bundle/bundled/lib"
  done
  install_python_tools "$bundle/bundled/python"
  install_alone "$bundle/frontend" "$cudnn_frontend"
  mv "$bundle"/frontend/include/* "$bundle/bundled/include"
  rm -r "$bundle/frontend"
  say "Wrote $bundle ($(du -sm "$bundle" | cut -f 1) MB). In it, on the GPU machine: ./run gpu-check"
}
