# Each benchmark is written once, and compiled for the CPU and for the GPU.
set(bodies native/alignment.cpp native/spectrogram.cpp)

fasttts_add_program(bench_cpu
  SOURCES ${bodies} native/machine_cpu.cpp native/plan.cpp
  LINK FastTTS::cpu fasttts_simd_targets
  NEEDS benchmark eigen highway)
target_include_directories(bench_cpu PRIVATE . ../tests)

if(FASTTTS_WITH_CUDA)
  fasttts_add_program(bench_gpu
    SOURCES ${bodies} native/machine_gpu.cu
    LINK FastTTS::cuda CUDA::cudart_static
    NEEDS benchmark eigen)
  target_include_directories(bench_gpu PRIVATE . ../tests)
  target_compile_definitions(bench_gpu PRIVATE FASTTTS_BENCH_CUDA)
  if(FASTTTS_WITH_CUDNN)
    target_sources(bench_gpu PRIVATE native/attention.cpp)
    target_link_libraries(bench_gpu PRIVATE FastTTS::cudnn)
  endif()
endif()
