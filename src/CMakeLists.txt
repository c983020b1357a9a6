fasttts_require(highway)
fasttts_add_component(cpu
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
  core/matrix.cpp
  core/simd_target.cpp
  core/thread_pool.cpp
  spectrogram/clips.cpp
  spectrogram/loss.cpp
  spectrogram/mel.cpp
  spectrogram/mel_backward.cpp)
target_link_libraries(fasttts_cpu PRIVATE fasttts_dep::highway Threads::Threads)

# Vectors are kept in arrays and structs, which those of run-time size cannot be. SSSE3 would only
# serve processors from before 2009.
add_library(fasttts_simd_targets INTERFACE)
target_compile_definitions(fasttts_simd_targets INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_link_libraries(fasttts_cpu PRIVATE $<BUILD_INTERFACE:fasttts_simd_targets>)
