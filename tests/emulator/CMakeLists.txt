# The shipped kernels and launchers, compiled as host C++. The emulator's include folder comes
# first, so that its cuda_runtime.h and simt/primitives.cuh are the ones found.
set(trainer_kernels ${PROJECT_SOURCE_DIR}/examples/train_aligner/kernels.cu)
set(cuda_sources ${fasttts_kernel_sources} ${simt_tests} ${trainer_kernels} ../loops/for_each_kernels.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)

fasttts_add_program(emulated_cuda OBJECTS
  SOURCES ${fasttts_kernel_sources} ${PROJECT_SOURCE_DIR}/kernels/nccl/communicator.cpp nccl.cpp
          access.cpp capture.cpp cublas.cpp fiber.cpp host.cpp launch.cpp memory.cpp
          races.cpp scheduler.cpp streams.cpp tensor_cores.cpp traffic.cpp transfers.cpp
  LINK fasttts_cuda_loops NEEDS boost_context eigen)
target_include_directories(emulated_cuda PUBLIC include ..)
target_compile_definitions(emulated_cuda PUBLIC FASTTTS_TEST_EMULATOR)

fasttts_add_program(test_emulator
  SOURCES tests/capture_test.cpp tests/planted_faults_test.cpp tests/runtime_test.cpp ${simt_tests}
          ../alignment/block_counts_test.cpp ../alignment/counts_test.cpp
          ../attention/counts_test.cpp ../attention/location_counts_test.cpp
          ../attention/xl_counts_test.cpp
          ../data/staging_test.cpp ../gradients/counts_test.cpp ../gradients/nccl_test.cpp
          ../gradients/reducer_test.cpp
          ${loop_tests} ../loops/for_each_kernels.cu ../loops/formulas.cpp
          ../spectrogram/counts_test.cpp ../support/main_cuda.cpp
          ${trainer_kernels} ../examples/trainer_counts_test.cpp ../examples/trainer_test.cpp
  LINK emulated_cuda cuda_test_bodies example_parts)
# One of the stand-ins replaces an installed header, so it must come before FastTTS::core's folder.
target_include_directories(test_emulator BEFORE PRIVATE include)
fasttts_precompile_test_headers(test_emulator)

foreach(sm IN ITEMS 75 80 86 90)
  fasttts_add_test(emulator.sm_${sm} test_emulator --test-suite-exclude=slow,counts,data
                   LABELS emulator ENVIRONMENT FASTTTS_TEST_SM=${sm})
  fasttts_add_test(emulator.sm_${sm}.counts test_emulator --test-suite=counts
                   LABELS counts.sm_${sm} ENVIRONMENT FASTTTS_TEST_SM=${sm})
endforeach()
fasttts_add_test(emulator.slow test_emulator --test-suite=slow LABELS slow)
fasttts_add_test(emulator.data test_emulator --test-suite=data LABELS data)

if(FASTTTS_PYTHON)
  add_subdirectory(torch)
endif()
