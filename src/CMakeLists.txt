fasttts_require(highway)

# These are written on the shared loops, so the CUDA component compiles the same files.
file(GLOB loop_sources CONFIGURE_DEPENDS attention/recurrence/*.cpp core/loops/*.cpp layers/*.cpp)
set(fasttts_loop_sources ${loop_sources} PARENT_SCOPE)

fasttts_add_component(cpu
  ${loop_sources}
  alignment/dense_path.cpp
  alignment/durations.cpp
  alignment/forward_sum.cpp
  alignment/gaussian.cpp
  alignment/gaussian_backward.cpp
  alignment/prior.cpp
  alignment/search.cpp
  alignment/segments.cpp
  attention/backward.cpp
  attention/forward.cpp
  attention/location/backward.cpp
  attention/location/forward.cpp
  attention/xl/backward.cpp
  attention/xl/forward.cpp
  core/for_each.cpp
  core/matrix.cpp
  core/simd_target.cpp
  core/thread_pool.cpp
  gradients/clip.cpp
  gradients/rescale.cpp
  spectrogram/clips.cpp
  spectrogram/loss.cpp
  spectrogram/mel.cpp
  spectrogram/mel_backward.cpp)
target_link_libraries(fasttts_cpu PRIVATE fasttts_dep::highway Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  fasttts_precompile(fasttts_cpu immintrin.h algorithm cmath tuple vector fasttts/core.hpp)
endif()

# Vectors are kept in arrays and structs, which those of run-time size cannot be. SSSE3 would only
# serve processors from before 2009.
set(disabled_targets "HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV")
if(NOT FASTTTS_ALL_CPUS AND EXISTS /proc/cpuinfo)
  # AVX2 and the portable code always stay, so the result still runs well on other machines.
  file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
  if(features MATCHES " avx2")
    string(APPEND disabled_targets "|HWY_SSE4")
  endif()
  if(NOT features MATCHES " avx512f")
    string(APPEND disabled_targets "|(HWY_AVX2-1)") # Every lower bit is a kind of AVX-512.
  endif()
endif()
add_library(fasttts_simd_targets INTERFACE)
target_compile_definitions(fasttts_simd_targets INTERFACE "HWY_DISABLED_TARGETS=(${disabled_targets})")
target_link_libraries(fasttts_cpu PRIVATE $<BUILD_INTERFACE:fasttts_simd_targets>)

if(FASTTTS_WITH_GLOO)
  fasttts_add_component(gloo gloo/communicator.cpp gloo/connect.cpp)
  target_link_libraries(fasttts_gloo PUBLIC FastTTS::cpu PRIVATE fasttts_dep::gloo Threads::Threads)
  target_compile_definitions(fasttts_gloo INTERFACE FASTTTS_HAS_GLOO)
  set_target_properties(fasttts_gloo PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

set(audio_needs boost_locale json lockfree sndfile soxr zlib)
if(FASTTTS_EXAMPLES OR FASTTTS_TESTS)
  fasttts_require(${audio_needs})
endif()
fasttts_find(missing ${audio_needs})
if(missing)
  set(FASTTTS_WITH_AUDIO OFF PARENT_SCOPE)
  set(fasttts_audio_summary "off (apt-get install${missing})" PARENT_SCOPE)
  return()
endif()
set(FASTTTS_WITH_AUDIO ON PARENT_SCOPE)
set(fasttts_audio_summary "on" PARENT_SCOPE)

fasttts_add_component(audio
  data/audio.cpp
  data/audio_file.cpp
  data/catalog.cpp
  data/collator.cpp
  data/column_formats.cpp
  data/columns.cpp
  data/continuity.cpp
  data/corpus.cpp
  data/feeder.cpp
  data/fields.cpp
  data/folder.cpp
  data/guess.cpp
  data/header_formats.cpp
  data/json_formats.cpp
  data/kaldi.cpp
  data/keyed_formats.cpp
  data/list_file.cpp
  data/paths.cpp
  data/progress.cpp
  data/signatures.cpp
  data/speakers.cpp
  data/text_file.cpp
  data/trim.cpp
  data/truncation.cpp)
list(TRANSFORM audio_needs PREPEND fasttts_dep::)
target_link_libraries(fasttts_audio PRIVATE ${audio_needs} Threads::Threads)
fasttts_precompile(fasttts_audio algorithm filesystem map set unordered_map fasttts/core.hpp)
target_compile_definitions(fasttts_audio INTERFACE FASTTTS_HAS_AUDIO)
