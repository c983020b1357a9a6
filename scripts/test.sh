# ./run test

# check <build> [ctest options...]
check() { ctest --test-dir "build/$1" --parallel "$(nproc)" --output-on-failure "${@:2}"; }

quick_tests() {
  build_dev
  check dev --label-exclude 'slow|counts.sm_(75|80|86)'
  with_package dev -m pytest -q -m 'not slow'
}

full_tests() {
  need_packages git
  build_dev
  FASTTTS_TEST_LONG=1 check dev
  with_package dev -m pytest -q

  build asan
  check asan --label-exclude 'slow|counts|package'
  build tsan
  # ThreadSanitizer cannot follow a fork, nor cope with every layout of the address space.
  setarch "$(uname -m)" --addr-no-randomize \
    ctest --test-dir build/tsan --output-on-failure --label-regex cpu

  if has nvcc; then build every-gpu; else say "Not run, with no nvcc: every CUDA architecture"; fi
  if has micromamba; then build_with_cuda_12; else say "Not run, with no micromamba: CUDA 12"; fi
  say "All passed"
}

# The oldest toolkit that we support, whose default architectures begin at sm_70.
build_with_cuda_12() {
  local toolkit=$root/build/cuda-12.0
  if [[ ! -x $toolkit/bin/nvcc ]]; then
    say "Installing CUDA 12.0 in build/cuda-12.0, from conda-forge"
    micromamba create -qy -p "$toolkit" -c conda-forge cuda-version=12.0 cuda-nvcc-impl \
      cuda-cudart-dev cuda-cudart-static cuda-cccl libcublas-dev >/dev/null
    # conda-forge has no NVTX headers that old, and they do not depend on the version.
    micromamba install -qy -p "$toolkit" -c conda-forge --no-deps --no-pin cuda-nvtx-dev=12.8 >/dev/null
  fi
  say "Building build/volta"
  cmake --preset every-gpu -B build/volta -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" \
    -DCUDAToolkit_ROOT="$toolkit" | grep -E 'cuda: +on .CUDA 12.* 70'
  cmake --build build/volta --parallel "$(nproc)" --target fasttts_cuda
}
