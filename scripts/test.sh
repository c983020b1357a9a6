# ./run test

# check <build> [ctest options...]
check() { ctest --test-dir "build/$1" --parallel "$(nproc)" --output-on-failure "${@:2}"; }

quick_tests() {
  build_dev
  need_espnet
  need_piper
  marks="not slow"
  step "C++ tests" check dev --label-exclude 'slow|counts.sm_(75|80|86)'
  step "Python tests" side_by_side python_on_the_cpu python_on_a_gpu
  not_run+=("the slow tests, which ./run test --full adds")
  finish
}

# full_tests [part...]
full_tests() {
  local part
  choose_parts "cpp python versions tensorflow asan tsan architectures cuda12 wheel docs" "$@"
  for part in "${parts[@]}"; do step "$part" "test_${part%%=*}"; done
  finish
}

python_on_the_cpu() { OMP_NUM_THREADS=1 with_package dev/python -m pytest -q -m "not gpu${marks:+ and $marks}"; }

python_on_a_gpu() {
  local package=dev/emulated
  if ! can_emulate dev; then
    package=dev/python
    echo "not run: $no_emulator"
  fi
  OMP_NUM_THREADS=1 with_package $package -m pytest -q -m "gpu${marks:+ and $marks}"
}

test_cpp() {
  build_dev
  FASTTTS_TEST_LONG=1 check dev
}

test_python() {
  need_packages git
  build_dev
  need_espnet
  need_matcha
  need_piper
  need_coqui
  side_by_side python_on_the_cpu python_on_a_gpu
}

# The oldest release of PyTorch that we declare, and the newest.
test_versions() {
  local requirement environment
  build_dev
  for requirement in "torch==$(grep -oP '"torch>=\K[0-9.]+' pyproject.toml | head -n 1)" torch; do
    environment=$root/build/versions/${requirement/==/-}
    say "Installing $requirement in ${environment#"$root"/}"
    [[ -d $environment ]] || "$python" -m venv "$environment"
    "$environment/bin/python" -m pip install -q --disable-pip-version-check --no-compile --upgrade \
      "$requirement" numpy pytest
    "$environment/bin/python" -c 'import torch; print("PyTorch", torch.__version__)'
    python=$environment/bin/python with_package dev/python -m pytest -q -m 'not gpu' \
      --ignore tests/python/test_install.py --ignore tests/python/test_trainers.py \
      --ignore tests/python/test_piper.py
  done
}

test_tensorflow() {
  build_dev
  with_tensorflow bench/tensorflow/feeding.py --check
}

test_asan() {
  need_packages "${test_packages[@]}"
  build asan
  check asan --label-exclude 'slow|counts|package'
}

test_tsan() {
  need_packages "${test_packages[@]}"
  build tsan
  # ThreadSanitizer cannot follow a fork, nor cope with every layout of the address space.
  setarch "$(uname -m)" --addr-no-randomize \
    ctest --test-dir build/tsan --output-on-failure --label-regex cpu
}

test_architectures() {
  if ! has nvcc; then echo "not run: every CUDA architecture, which needs nvcc" && return; fi
  need_packages "${test_packages[@]}"
  build every-gpu
  if has micromamba; then check_instructions; else echo "not run: the disassembly, which needs micromamba"; fi
}

# Each tensor-core kernel must have matrix products, matrix loads and asynchronous copies. One kernel
# in TF32 reads only transposed tiles, for which there is no matrix load.
check_instructions() {
  local tools=$root/build/disassembler architecture missing
  [[ -d $tools ]] || micromamba create -qy -p "$tools" -c conda-forge cuda-cuobjdump cuda-nvdisasm >/dev/null
  for architecture in $(nvcc --list-gpu-code | grep -xE 'sm_(80|90|100|120)'); do
    missing=$(PATH=$tools/bin:$PATH cuobjdump -sass -arch "$architecture" build/every-gpu/kernels/libfasttts_cuda.so |
      awk '/Function :/ { name = $3; if (name ~ /TensorTile/) wanted[name] = name ~ /Products.*Tf32/ ? 2 : 3 }
           name in wanted && match($0, /HMMA|LDSM|LDGSTS/) && !seen[name substr($0, RSTART, RLENGTH)]++ { --wanted[name] }
           END { for (name in wanted) { ++count; if (wanted[name] > 0) print name }; if (!count) print "all of them" }')
    [[ -z $missing ]] || die "for $architecture, these tensor-core kernels lack an instruction: $missing"
    say "Every tensor-core kernel has HMMA, LDSM and LDGSTS for $architecture"
  done
}

# The oldest toolkit that we support, whose default architectures begin at sm_70.
test_cuda12() {
  local toolkit=$root/build/cuda-12.0
  if ! has micromamba; then echo "not run: CUDA 12, which needs micromamba" && return; fi
  need_packages "${test_packages[@]}"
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
