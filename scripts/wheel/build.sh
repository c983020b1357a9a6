# ./run wheel

wheel_pythons=(3.10 3.11 3.12) # The last one's wheel uses the stable ABI.
manylinux=manylinux_2_28_x86_64

# The compiler links against glibc 2.28 whatever the host has. CUDA 12.8 is the oldest toolkit that
# knows Blackwell, and unlike CUDA 13 it serves Volta and every driver from version 525.
wheel_toolchain=(cmake ninja patchelf gxx_linux-64=13 sysroot_linux-64=2.28
  cuda-version=12.8 cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-cccl cuda-nvtx-dev
  libcublas-dev cli11 eigen=3.4 libboost-headers libsndfile nlohmann_json soxr zlib)

# need_environment <folder> <package>...
need_environment() {
  [[ -e $1/installed && $(<"$1/installed") == "${*:2}" ]] && return
  say "Installing ${1#"$root"/} from conda-forge"
  micromamba create -qy -p "$1" -c conda-forge "${@:2}" >/dev/null
  echo "${*:2}" >"$1/installed"
}

# conda-forge has no stb, and its Highway needs a newer libgcc than manylinux allows. So these two
# are the system's, in a folder of their own that keeps the system's other headers out of sight.
need_system_libraries() {
  local highway
  need_packages libhwy-dev libstb-dev
  highway=$(dpkg -L libhwy-dev | grep '/libhwy\.so$')
  mkdir -p "$1"/{include,lib}
  cp -rup /usr/include/{hwy,stb} "$1/include"
  cp -aup "$highway"* "$1/lib"
}

# wheels [python version...]
wheels() {
  local version versions=("${@:-${wheel_pythons[@]}}")
  for version in "${versions[@]}"; do
    [[ " ${wheel_pythons[*]} " == *" $version "* ]] ||
      die "there is no wheel for Python $version. The wheels are for ${wheel_pythons[*]}, and the last serves all later versions"
  done
  if [[ $(uname -m) != x86_64 ]] || ! has dpkg; then die "wheels are built on Debian or Ubuntu, on x86-64"; fi
  has micromamba || die "building a wheel needs micromamba on PATH, to fetch its compiler and CUDA"
  need_environment "$root/build/wheel/tools" "${wheel_toolchain[@]}"
  need_system_libraries "$root/build/wheel/system-libraries"
  for version in "${versions[@]}"; do wheel_for "$version"; done
}

# Every version shares one build folder, so only the bindings are compiled more than once.
wheel_for() {
  local work=$root/build/wheel
  local tools=$work/tools libraries=$work/system-libraries python=$work/python-$1/bin/python
  local compiler=$tools/bin/x86_64-conda-linux-gnu-g++
  need_environment "$work/python-$1" "python=$1" pip
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q -r scripts/wheel/requirements.txt

  say "Building the wheel for Python $1"
  local -x PATH=$tools/bin:$PATH CXXFLAGS='' CUDAFLAGS='' LDFLAGS=''
  rm -rf "$work"/{built,repaired}
  "$python" -m build --wheel --no-isolation --outdir "$work/built" -Cbuild-dir="$work/build" \
    -Ccmake.define.{FASTTTS_CUDA,FASTTTS_ALL_CPUS,FASTTTS_ALL_GPUS}=ON \
    -Ccmake.define.FASTTTS_CUDA_LIBRARY_DIR=/usr/local/cuda/lib64 \
    -Ccmake.define.{CMAKE_CXX_COMPILER,CMAKE_CUDA_HOST_COMPILER}="$compiler" \
    -Ccmake.define.{CMAKE_CUDA_COMPILER="$tools/bin/nvcc",CUDAToolkit_ROOT="$tools"} \
    -Ccmake.define.{CMAKE_INCLUDE_PATH="$libraries/include;$tools/include",CMAKE_LIBRARY_PATH="$libraries/lib;$tools/lib"} \
    -Ccmake.define.CMAKE_CXX_FLAGS="-ffile-prefix-map=$root/=" \
    -Ccmake.define.CMAKE_CUDA_FLAGS="-Xfatbin=-compress-all -Xcompiler=-ffile-prefix-map=$root/=" \
    -Ccmake.define.CMAKE_MODULE_LINKER_FLAGS="-static-libstdc++ -static-libgcc"

  # auditwheel copies in the shared libraries, and stops if anything needs a newer system.
  "$python" -m auditwheel repair --plat $manylinux --only-plat --wheel-dir "$work/repaired" "$work"/built/*.whl
  "$python" scripts/wheel/notices.py "$work"/repaired/*.whl "$tools" dist
}
