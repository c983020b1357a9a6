# ./run test

# check <build> [ctest options...]
check() { ctest --test-dir "build/$1" --parallel "$(nproc)" --output-on-failure "${@:2}"; }

quick_tests() {
  build_dev
  need_espnet
  check dev --label-exclude 'slow|counts.sm_(75|80|86)'
  with_package dev -m pytest -q -m 'not slow'
}

full_tests() {
  need_packages git
  build_dev
  need_espnet
  need_matcha
  FASTTTS_TEST_LONG=1 check dev
  with_package dev -m pytest -q

  build asan
  check asan --label-exclude 'slow|counts|package'
  build tsan
  # ThreadSanitizer cannot follow a fork, nor cope with every layout of the address space.
  setarch "$(uname -m)" --addr-no-randomize \
    ctest --test-dir build/tsan --output-on-failure --label-regex cpu

  if has nvcc; then build every-gpu; else say "Not run, with no nvcc: every CUDA architecture"; fi
  if has nvcc && has micromamba; then check_instructions; else say "Not run: the disassembly"; fi
  if has micromamba; then build_with_cuda_12; else say "Not run, with no micromamba: CUDA 12"; fi
  say "All passed"
}

# Each of the 24 tensor-core kernels must have matrix products and loads, and asynchronous copies.
check_instructions() {
  local tools=$root/build/disassembler architecture found
  [[ -d $tools ]] || micromamba create -qy -p "$tools" -c conda-forge cuda-cuobjdump cuda-nvdisasm >/dev/null
  for architecture in sm_80 sm_90; do
    found=$(PATH=$tools/bin:$PATH cuobjdump -sass -arch $architecture build/every-gpu/kernels/libfasttts_cuda.so |
      awk '/Function :/ { name = $3 }
           name ~ /TensorTile/ && match($0, /HMMA.16816|LDSM|LDGSTS/) { seen[name substr($0, RSTART, RLENGTH)] }
           END { for (pair in seen) ++count; print count + 0 }')
    ((found == 3 * 24)) || die "for $architecture, only $found of 72 instructions are in their kernels"
    say "Every tensor-core kernel has HMMA, LDSM and LDGSTS for $architecture"
  done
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
