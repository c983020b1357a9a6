# ./run gpu-check

# gpu_check [--emulate] [part...]
gpu_check() {
  local part results=${FASTTTS_RESULTS:-$root/build/gpu-results} failed skipped
  rehearsing=OFF
  if [[ ${1:-} == --emulate ]]; then rehearsing=ON && shift; fi
  choose_parts "primitives kernels steps graphs rules pytorch peers sanitizers" "$@"
  results=$(cd "$caller" && realpath -m -- "$results")
  configure_gpu

  export FASTTTS_REQUIRE_GPU=1 PYTHONUNBUFFERED=1
  mkdir -p "$results"
  for part in "${parts[@]}"; do
    failed=${#failures[@]} skipped=${#not_run[@]} step_log=$results/${part/=/-}.log
    printf '%s, on %s\n' "$(date -u +%FT%TZ)" "$card" >"$step_log"
    if [[ $part == *=* ]]; then "gpu_${part%%=*}" --only "${part#*=}"; else "gpu_$part"; fi
    printf '%s, on %s: %d of its steps failed, and it lists %d things as not run\n' "$part" "$card" \
      $((${#failures[@]} - failed)) $((${#not_run[@]} - skipped)) | tee -a "$results/summary.txt"
  done
  say "The results are in $results"
  finish
}

configure_gpu() {
  has nvcc || die "nvcc is not on PATH: install the CUDA toolkit, version 12 or later"
  local architecture=${CUDAARCHS:-90}
  if [[ $rehearsing == ON ]]; then
    card="the emulator" package=gpu/emulated tests=build/gpu/bin/test_emulator
    not_run+=("everything on a real GPU, since this was a rehearsal")
  elif has_gpu; then
    card=$(nvidia-smi -i 0 --query-gpu=name --format=csv,noheader)
    architecture=${CUDAARCHS:-$(nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader)}
  elif [[ -z ${CUDAARCHS:-} ]]; then
    die "nvidia-smi finds no GPU. To pack this check for another machine: ./run gpu-check --bundle DIR"
  fi
  : "${card:=a GPU that nvidia-smi does not list}" "${package:=gpu/python}" "${tests:=build/gpu/bin/test_gpu}"
  python=${FASTTTS_PYTHON:-$(command -v python3)}
  if [[ $rehearsing == ON && ! -d bundled ]]; then need_python; fi
  "$python" -c 'import torch' || die "$python has no PyTorch: set FASTTTS_PYTHON to one that has"

  if [[ -d bundled ]]; then
    unpack_bundle
  else
    need_packages "${test_packages[@]}"
    need_espnet
    need_piper
    need_coqui
    export PYTHONPATH=$root/build/gpu-tools CMAKE_PREFIX_PATH=$root/build/headers
    [[ -d $PYTHONPATH ]] || install_python_tools "$PYTHONPATH"
    [[ -d build/headers ]] || install_alone build/headers "$cudnn_frontend" "$cute"
  fi
  cmake -S . -B build/gpu -DFASTTTS_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${architecture/./}" \
    -DCMAKE_CUDA_FLAGS=-lineinfo -DFASTTTS_TESTS=ON -DFASTTTS_EMULATOR=$rehearsing \
    -DFASTTTS_BENCHMARKS=ON -DFASTTTS_PYTHON=ON -DPython_EXECUTABLE="$python"
  [[ $rehearsing == OFF ]] || can_emulate gpu || die "$no_emulator"
}

# build_gpu <target>... A rehearsal builds the real targets too, and then their emulated twins.
build_gpu() {
  local targets=("$@")
  if [[ $rehearsing == ON && " $* " == *" test_gpu "* ]]; then targets+=(test_emulator); fi
  if [[ $rehearsing == ON && " $* " == *" _native "* ]]; then targets+=(emulated_torch); fi
  cmake --build build/gpu --parallel "$(nproc)" --target "${targets[@]}" >>build/gpu/build.log ||
    die "the build failed. Its output is in build/gpu/build.log"
  say "Built $*, $SECONDS s after the start"
}

# on_a_card <program> [arguments...] is for programs that have no emulated twin.
on_a_card() {
  if [[ $rehearsing == ON ]]; then echo "not run: ${1##*/}, which needs a real GPU"; else "$@"; fi
}

gpu_primitives() {
  build_gpu test_gpu
  step "primitives" "$tests" --test-case='simt:*'
}

gpu_kernels() {
  build_gpu test_gpu _native forced_aligner
  local left_out=data
  if [[ $rehearsing == ON ]]; then left_out=data,slow,counts; fi
  step "kernels" "$tests" --test-suite-exclude=$left_out
  step "python -m fasttts" with_package "$package" -m fasttts
  step "demo" on_a_card build/gpu/bin/forced_aligner --out build/gpu/demo
}

gpu_steps() {
  build_gpu _native
  step "whole steps" with_package "$package" bench/trainers/compare.py --device cuda --batch 16 \
    --data "$@"
}

gpu_graphs() {
  build_gpu _native
  step "stock, patched and graphed steps" with_package "$package" bench/trainers/graphs.py \
    --float16 "$@"
}

gpu_rules() {
  build_gpu _native
  step "each rule on and off" with_package "$package" bench/trainers/each_rule.py --device cuda \
    --batch 16 --float16 "$@"
}

gpu_pytorch() {
  build_gpu _native
  local pytest=(with_package "$package" -m pytest -q)
  OMP_NUM_THREADS=4 step "PyTorch tests" "${pytest[@]}" -m 'gpu and not emulator and not slow'
  step "Inductor" "${pytest[@]}" -m gpu -k inductor
}

gpu_peers() {
  build_gpu _native bench_gpu
  step "benchmarks against peers" with_package "$package" bench/peers/main.py --device cuda "$@"
  (($#)) || step "native benchmarks" on_a_card build/gpu/bin/bench_gpu
}

sanitize() {
  on_a_card compute-sanitizer --tool "$1" --error-exitcode 1 build/gpu/bin/test_gpu \
    --test-suite-exclude=data,slow --test-case-exclude='cudnn*,ranks:*'
}
memcheck() { sanitize memcheck; }
synccheck() { sanitize synccheck; }
initcheck() { sanitize initcheck; }
racecheck() { sanitize racecheck; }

# These time nothing, so they share the GPU. The slowest is last.
gpu_sanitizers() {
  build_gpu test_gpu
  step "compute-sanitizer" side_by_side memcheck synccheck initcheck racecheck
}
