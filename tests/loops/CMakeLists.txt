# formulas.cpp is CUDA in this folder, and C++ for the CPU and the emulator.
set_source_files_properties(formulas.cpp PROPERTIES LANGUAGE CUDA)
fasttts_add_program(loop_test_kernels OBJECTS
  SOURCES formulas.cpp for_each_kernels.cu
  LINK FastTTS::cuda fasttts_cuda_loops test_support CUDA::cudart_static)
