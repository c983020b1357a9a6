set(sources
  alignment/dense_path.cu
  alignment/durations.cu
  alignment/forward_sum.cu
  alignment/gaussian.cu
  alignment/prior.cu
  alignment/search.cu
  alignment/segments.cu
  core/cublas.cpp
  core/runtime.cpp
  spectrogram/clips.cu
  spectrogram/loss.cu
  spectrogram/mel.cu
  spectrogram/mel_backward.cu)

# The tests compile the same files for the emulator.
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(fasttts_kernel_sources ${sources} PARENT_SCOPE)

if(FASTTTS_WITH_CUDA)
  # The static runtime loads the driver on first use, so the library loads on a machine without one.
  fasttts_add_component(cuda ${sources} core/cublas_library.cpp)
  target_link_libraries(fasttts_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_compile_definitions(fasttts_cuda PRIVATE FASTTTS_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  target_compile_definitions(fasttts_cuda INTERFACE FASTTTS_HAS_CUDA)
endif()
