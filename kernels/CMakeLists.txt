set(sources
  alignment/dense_path.cu
  alignment/durations.cu
  alignment/forward_sum.cu
  alignment/gaussian.cu
  alignment/prior.cu
  alignment/search.cu
  alignment/segments.cu
  attention/bfloat16.cu
  attention/float16.cu
  attention/float32.cu
  attention/location/backward.cu
  attention/location/forward.cu
  attention/relative.cu
  attention/tf32.cu
  attention/xl/launch.cu
  core/cublas.cpp
  core/runtime.cpp
  data/staging.cpp
  gradients/clip.cu
  gradients/rescale.cu
  gradients/checksum.cu
  spectrogram/clips.cu
  spectrogram/loss.cu
  spectrogram/mel.cu
  spectrogram/mel_backward.cu)

# The tests compile the same files for the emulator.
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(APPEND sources ${fasttts_loop_sources})
set(fasttts_kernel_sources ${sources} PARENT_SCOPE)

# What a file needs to compile the shared loops as kernels.
add_library(fasttts_cuda_loops INTERFACE)
target_compile_definitions(fasttts_cuda_loops INTERFACE FASTTTS_LOOPS_ON_CUDA)
target_include_directories(fasttts_cuda_loops INTERFACE . ${PROJECT_SOURCE_DIR}/src)

if(FASTTTS_WITH_CUDA)
  # The static runtime loads the driver on first use, so the library loads on a machine without one.
  fasttts_add_component(cuda ${sources} core/cublas_library.cpp)
  set_source_files_properties(${fasttts_loop_sources} PROPERTIES LANGUAGE CUDA)
  target_link_libraries(fasttts_cuda
    PRIVATE $<BUILD_INTERFACE:fasttts_cuda_loops> CUDA::cudart_static ${CMAKE_DL_LIBS})
  # A user's operation for `for_each` calls the views' methods from device code.
  target_compile_options(fasttts_cuda
    INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr>)
  target_compile_definitions(fasttts_cuda PRIVATE FASTTTS_CUDA_LIBRARY_DIR="${FASTTTS_CUDA_LIBRARY_DIR}")
  target_compile_definitions(fasttts_cuda INTERFACE FASTTTS_HAS_CUDA)
endif()

if(FASTTTS_WITH_CUDNN)
  fasttts_add_component(cudnn cudnn/attention.cpp)
  target_link_libraries(fasttts_cudnn PUBLIC FastTTS::cuda PRIVATE ${CMAKE_DL_LIBS})
  target_include_directories(fasttts_cudnn SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
    ${FASTTTS_cudnn_INCLUDE_DIR} ${FASTTTS_cudnn_frontend_INCLUDE_DIR})
  target_compile_definitions(fasttts_cudnn
    PRIVATE FASTTTS_CUDA_LIBRARY_DIR="${FASTTTS_CUDA_LIBRARY_DIR}" CUDNN_FRONTEND_SKIP_JSON_LIB
            NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
    INTERFACE FASTTTS_HAS_CUDNN)
  # The frontend takes far longer to optimise than to run.
  target_compile_options(fasttts_cudnn PRIVATE -O1)
  target_link_options(fasttts_cudnn PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cudnn/exports.map)
  set_target_properties(fasttts_cudnn PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

if(FASTTTS_WITH_NCCL)
  fasttts_add_component(nccl nccl/communicator.cpp nccl/library.cpp)
  target_link_libraries(fasttts_nccl
    PUBLIC FastTTS::cuda PRIVATE CUDA::cudart_static Threads::Threads ${CMAKE_DL_LIBS})
  target_include_directories(fasttts_nccl SYSTEM PRIVATE ${FASTTTS_nccl_INCLUDE_DIR})
  target_compile_definitions(fasttts_nccl
    PRIVATE FASTTTS_CUDA_LIBRARY_DIR="${FASTTTS_CUDA_LIBRARY_DIR}" INTERFACE FASTTTS_HAS_NCCL)
  set_target_properties(fasttts_nccl PROPERTIES INSTALL_RPATH $ORIGIN)
endif()
