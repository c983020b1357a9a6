# ./run gpu-check --bundle

# Pure Python, apart from the Cython peer, which is added for each version that has a wheel.
install_python_tools() {
  say "Installing nanobind, pytest, the Cython peer and the trainers' small requirements in $1"
  local pip=("$python" -m pip --quiet --disable-pip-version-check) version wheels
  PIP_ROOT_USER_ACTION=ignore "${pip[@]}" install --no-compile --target "$1" nanobind pytest
  install_alone "$1" torch-complex einops tqdm lightning lightning-utilities torchmetrics pyyaml
  wheels=$(mktemp -d)
  for version in 3.10 3.11 3.12 3.13; do
    if "${pip[@]}" download --no-deps --only-binary :all: --python-version "$version" \
      --dest "$wheels/$version" monotonic-alignment-search; then
      "$python" -m zipfile --extract "$wheels/$version"/*.whl "$1"
    fi
  done
  rm -r "$wheels"
}

# pack_libraries <folder>
pack_libraries() {
  local header library soname
  mkdir -p "$1"/{include,lib}
  for header in benchmark CLI doctest eigen3 hwy nlohmann sndfile.h sndfile.hh soxr.h stb \
    zconf.h zlib.h; do
    cp -rL "/usr/include/$header" "$1/include"
  done
  # Of Boost, only what the ring, the readers and the emulator include.
  printf '#include <%s>\n' fasttts/data/ring.hpp boost/core/demangle.hpp \
    boost/context/{fiber,protected_fixedsize_stack}.hpp boost/locale/encoding_utf.hpp \
    boost/endian/{arithmetic,conversion}.hpp boost/crc.hpp |
    g++ -M -Iinclude -x c++ - | grep -o 'boost/[^ ]*' | sort -u |
    (cd /usr/include && xargs cp -r --parents -t "$1/include" boost/config boost/predef)
  for library in benchmark boost_context hwy sndfile soxr z; do
    library=$(g++ -print-file-name="lib$library.so")
    # Under its soname, with all that it loads but the C and C++ runtimes.
    soname=$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')
    cp -L "$library" "$1/lib/$soname"
    ln -s "$soname" "$1/lib/${library##*/}"
    ldd "$library" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|gcc_s|gomp|stdc\+\+)\.so/ { print $3 }' |
      xargs -r cp -L -t "$1/lib"
  done
  install_alone "$1/frontend" "$cudnn_frontend"
  mv "$1"/frontend/include/* "$1/include"
  rm -r "$1/frontend"
}

# pack_trainers <folder> takes the Python sources, settings and licences of those that it finds.
pack_trainers() {
  local name folder folders found
  IFS=: read -ra folders <<<"$FASTTTS_TRAINERS"
  for name in vits glow-tts espnet WaveRNN tacotron2 hifi-gan Matcha-TTS piper coqui GPT-SoVITS RVC \
    Applio so-vits-svc MeloTTS Bert-VITS2; do
    found=""
    for folder in "${folders[@]}"; do
      if [[ -z $found && -d $folder/$name ]]; then found=$folder/$name; fi
      folder+=/Retrieval-based-Voice-Conversion-WebUI
      if [[ -z $found && $name == RVC && -d $folder ]]; then found=$folder; fi
    done
    if [[ -z $found ]]; then say "Left out, since FASTTTS_TRAINERS lacks it: $name" && continue; fi
    mkdir -p "$1/$name"
    (cd "$found" && find . -name '.?*' -prune -o -name 'egs*' -prune -o -type f -size -1024k \
      \( -name '*.py' -o -name 'config*.json' -o -path '*/configs/*.json' -o -name 'LICENSE*' \
      -o -name COPYING -o -name default_config.yml -o -path '*/locale/en_US.json' \
      -o -name version.txt -o -name METADATA \) -exec cp --parents -t "$1/$name" {} +)
  done
}

# pack_speech <folder>
pack_speech() {
  local corpus=$FASTTTS_TEST_DATA/ljspeech id
  if [[ ! -f $corpus/metadata.csv ]]; then say "Left out, since FASTTTS_TEST_DATA lacks it: speech" && return; fi
  mkdir -p "$1/ljspeech/wavs"
  head -n 8 "$corpus/metadata.csv" >"$1/ljspeech/metadata.csv"
  while IFS='|' read -r id _; do
    cp "$corpus/wavs/$id.wav" "$1/ljspeech/wavs"
  done <"$1/ljspeech/metadata.csv"
}

write_bundle() {
  local bundle=$1 packed
  [[ ! -e $bundle || -z $(ls -A "$bundle") ]] || die "$bundle is not empty"
  has apt-get || die "a bundle is made from Debian's or Ubuntu's packages"
  need_packages "${test_packages[@]}" git python3-pip
  python=${FASTTTS_PYTHON:-$(command -v python3)}
  need_espnet
  need_piper

  git ls-files -zco --exclude-standard | {
    mapfile -d '' sources
    mkdir -p "$bundle/bundled"
    cp --parents -t "$bundle" -- "${sources[@]}"
  }
  packed=$(mktemp -d)
  pack_libraries "$packed"
  pack_trainers "$packed/trainers"
  pack_speech "$packed/data"
  install_python_tools "$packed/python"
  (cd "$packed" && cmake -E tar czf "$bundle/bundled/dependencies.tar.gz" ./*)
  rm -r "$packed"
  # PyTorch does not require NumPy, and every trainer does.
  "$python" -m pip --quiet --disable-pip-version-check download --no-deps --only-binary :all: \
    --python-version 3.12 --platform manylinux2014_x86_64 --dest "$bundle/bundled" numpy
  say "Wrote $bundle ($(du -sm "$bundle" | cut -f 1) MB). In it, on the GPU machine: ./run gpu-check"
}

unpack_bundle() {
  local unpacked=$root/build/bundled
  if [[ ! -d $unpacked ]]; then
    mkdir -p "$unpacked.part"
    (cd "$unpacked.part" && cmake -E tar xzf "$root/bundled/dependencies.tar.gz")
    if ! "$python" -c 'import numpy' 2>/dev/null; then
      "$python" -m zipfile --extract bundled/numpy-*.whl "$unpacked.part/python"
    fi
    mv "$unpacked.part" "$unpacked"
  fi
  export CMAKE_PREFIX_PATH=$unpacked PYTHONPATH=$unpacked/python
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$unpacked/lib
  export FASTTTS_TRAINERS=$FASTTTS_TRAINERS:$unpacked/trainers
  [[ -d $FASTTTS_TEST_DATA ]] || export FASTTTS_TEST_DATA=$unpacked/data
}
