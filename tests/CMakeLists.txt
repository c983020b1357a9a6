option(FASTTTS_EMULATOR "Run the kernels on the emulator in the tests" ON)
set(FASTTTS_TEST_DATA "$ENV{FASTTTS_TEST_DATA}" CACHE PATH
    "A folder with ljspeech/metadata.csv, for the tests on real speech")

# These run on every SIMD target, on the emulator and on a GPU.
set(bodies
  alignment/dense_path_test.cpp
  alignment/durations_test.cpp
  alignment/faults_test.cpp
  alignment/forward_sum_test.cpp
  alignment/gaussian_test.cpp
  alignment/prior_test.cpp
  alignment/search_test.cpp
  alignment/segments_test.cpp
  attention/location_test.cpp
  attention/relative_test.cpp
  attention/xl_test.cpp
  data/loader_test.cpp
  gradients/clip_test.cpp
  spectrogram/faults_test.cpp
  spectrogram/features_test.cpp
  spectrogram/loss_test.cpp
  spectrogram/mel_test.cpp)

# So do these. They are compiled again for the emulator, where they also check their counts.
file(GLOB loop_tests CONFIGURE_DEPENDS attention/recurrence_test.cpp layers/*_test.cpp
                                       loops/*_test.cpp)

# These run on the emulator and on a GPU.
set(simt_tests simt/primitives_test.cu simt/tensor_cores_test.cu attention/tiles_test.cu)
list(TRANSFORM simt_tests PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support INTERFACE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# The tests' own code takes longer to optimise than to run.
target_compile_options(test_support INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O1>)

# Parsing these takes about half of the time that a test's file takes to compile.
function(fasttts_precompile_test_headers target)
  foreach(header IN ITEMS doctest/doctest.h Eigen/Core fasttts/fasttts.hpp filesystem functional random variant)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

# fasttts_add_test(<name> <program> [doctest options...] LABELS ... ENVIRONMENT ...)
function(fasttts_add_test name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${program} ${arg_UNPARSED_ARGUMENTS})
  if("data" IN_LIST arg_LABELS)
    list(APPEND arg_ENVIRONMENT FASTTTS_TEST_DATA=${FASTTTS_TEST_DATA})
    if(NOT EXISTS ${FASTTTS_TEST_DATA}/ljspeech/metadata.csv)
      set_tests_properties(${name} PROPERTIES DISABLED ON)
    endif()
  endif()
  set_tests_properties(${name} PROPERTIES
    LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT 1800)
endfunction()

fasttts_add_program(test_cpu
  SOURCES ${bodies} ${loop_tests} core/core_test.cpp core/thread_pool_test.cpp core/timing_test.cpp
          loops/formulas.cpp support/main_cpu.cpp
  LINK FastTTS::audio FastTTS::cpu fasttts_simd_targets test_support Threads::Threads
  NEEDS doctest eigen highway json sndfile)
target_include_directories(test_cpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
fasttts_precompile_test_headers(test_cpu)
fasttts_add_test(cpu test_cpu --test-suite-exclude=slow,fork LABELS cpu)
fasttts_add_test(cpu.fork test_cpu --test-suite=fork LABELS fork)
fasttts_add_test(cpu.slow test_cpu --test-suite=slow LABELS slow)

fasttts_add_program(test_data
  SOURCES data/audio_test.cpp data/corpus_test.cpp data/formats_test.cpp data/plan_test.cpp
          data/ring_test.cpp data/streams_test.cpp
  LINK FastTTS::audio test_support Threads::Threads
  NEEDS doctest lockfree sndfile zlib)
fasttts_add_test(feeding test_data --test-suite-exclude=data LABELS cpu)
fasttts_add_test(feeding.data test_data --test-suite=data LABELS data)

if(FASTTTS_WITH_GLOO)
  fasttts_add_program(test_gloo
    SOURCES gradients/gloo_test.cpp gradients/reducer_test.cpp examples/trainer_test.cpp
    LINK FastTTS::gloo test_support Threads::Threads NEEDS doctest eigen)
  target_include_directories(test_gloo PRIVATE ../examples)
  fasttts_add_test(gloo test_gloo --test-suite-exclude=namespaces LABELS ranks)
  fasttts_add_test(gloo.namespaces test_gloo --test-suite=namespaces LABELS ranks)
  set_tests_properties(gloo.namespaces PROPERTIES SKIP_REGULAR_EXPRESSION "not run:")
endif()

if(FASTTTS_EMULATOR OR FASTTTS_WITH_CUDA)
  fasttts_add_program(cuda_test_bodies OBJECTS
    SOURCES ${bodies} examples/aligner_cuda_test.cpp
    LINK test_support example_parts FastTTS::cpu NEEDS doctest eigen)
  target_compile_definitions(cuda_test_bodies PUBLIC FASTTTS_TEST_CUDA)
  fasttts_precompile_test_headers(cuda_test_bodies)
endif()

if(FASTTTS_EMULATOR)
  add_subdirectory(emulator)
endif()

if(FASTTTS_WITH_CUDA)
  add_subdirectory(loops)
  fasttts_add_program(test_gpu
    SOURCES ${simt_tests} ${loop_tests} support/main_cuda.cpp
    LINK cuda_test_bodies example_parts loop_test_kernels FastTTS::cuda CUDA::cudart_static)
  fasttts_precompile_test_headers(test_gpu)
  fasttts_add_test(gpu.primitives test_gpu --test-case=simt:* LABELS gpu)
  fasttts_add_test(gpu test_gpu --test-case-exclude=simt:* --test-suite-exclude=data LABELS gpu)
  fasttts_add_test(gpu.data test_gpu --test-suite=data LABELS data)
  set_tests_properties(gpu PROPERTIES DEPENDS gpu.primitives)

  if(FASTTTS_WITH_NCCL)
    target_sources(test_gpu PRIVATE gradients/reducer_test.cpp examples/trainer_test.cpp)
    target_link_libraries(test_gpu PRIVATE FastTTS::nccl trainer_kernels)
  endif()

  if(FASTTTS_WITH_CUDNN)
    target_sources(test_gpu PRIVATE attention/cudnn_test.cpp)
    target_link_libraries(test_gpu PRIVATE FastTTS::cudnn)
    fasttts_add_test(cudnn.checks test_gpu --test-suite=host LABELS cudnn ENVIRONMENT FASTTTS_TEST_HOST_ONLY=1)
  endif()

  find_path(FASTTTS_cute_INCLUDE_DIR cute/layout.hpp PATH_SUFFIXES cutlass_library/source/include)
  if(FASTTTS_cute_INCLUDE_DIR)
    fasttts_add_program(test_cute SOURCES simt/cute_test.cu LINK test_support)
    target_include_directories(test_cute SYSTEM PRIVATE ${FASTTTS_cute_INCLUDE_DIR})
    fasttts_add_test(cute test_cute LABELS cute)
  else()
    add_test(NAME cute COMMAND "needs NVIDIA's nvidia-cutlass package on CMAKE_PREFIX_PATH")
    set_tests_properties(cute PROPERTIES DISABLED ON)
  endif()
endif()

add_subdirectory(examples)
add_subdirectory(package)
