# A CUDA back end for a CPU build of PyTorch, and the package linked to the emulator. With this
# build's emulated/ on PYTHONPATH, Python has two GPUs.
set(folder ${PROJECT_BINARY_DIR}/emulated)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import sys, torch; print(torch.__path__[0], sys.prefix, \
int(torch.compiled_with_cxx11_abi()), int(torch.backends.cuda.is_built()), torch.__version__, sep=';')"
  OUTPUT_VARIABLE torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT torch MATCHES "^([^;]*);([^;]*);1;0;([0-9.]*)" OR CMAKE_MATCH_3 VERSION_LESS 2.10)
  message(STATUS "  PyTorch on the emulator: off (it needs a CPU build of PyTorch 2.10 or later)")
  file(REMOVE ${folder}/sitecustomize.py)
  return()
endif()
set(torch_folder ${CMAKE_MATCH_1})
set(prefix ${CMAKE_MATCH_2})  # conda-forge keeps the headers there, and a newer C++ runtime.
find_path(FASTTTS_torch_INCLUDE_DIR ATen/ATen.h
          PATHS ${torch_folder}/include ${prefix}/include NO_DEFAULT_PATH REQUIRED)

# Both modules must find the same streams and memory, so the runtime is a shared library.
add_library(emulated_runtime SHARED)
target_link_libraries(emulated_runtime PUBLIC emulated_cuda)
target_link_options(emulated_runtime PRIVATE LINKER:-Bsymbolic)
target_compile_definitions(emulated_runtime INTERFACE FASTTTS_HAS_CUDA)

fasttts_add_python_module(emulated_native ${folder}/fasttts emulated_runtime)
target_compile_definitions(emulated_native PRIVATE FASTTTS_CUDA_ARCHITECTURES="emulated")

nanobind_add_module(emulated_torch NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  allocator.cpp device.cpp fallback.cpp generator.cpp module.cpp operators.cpp work.cpp)
fasttts_set_options(emulated_torch)
target_include_directories(emulated_torch SYSTEM PRIVATE ${FASTTTS_torch_INCLUDE_DIR})
target_compile_options(emulated_torch PRIVATE -O1)
target_link_libraries(emulated_torch PRIVATE
  emulated_runtime ${torch_folder}/lib/libtorch_cpu.so ${torch_folder}/lib/libc10.so)
set_target_properties(emulated_torch PROPERTIES
  CXX_STANDARD 20 BUILD_RPATH ${prefix}/lib
  OUTPUT_NAME _back_end LIBRARY_OUTPUT_DIRECTORY ${folder}/emulated_torch)
add_dependencies(emulated_torch emulated_native)
fasttts_link_entries(${CMAKE_CURRENT_SOURCE_DIR}/python/emulated_torch ${folder}/emulated_torch)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/python/sitecustomize.py ${folder}/sitecustomize.py SYMBOLIC)

# A fault for the tests to plant, by LD_PRELOAD.
add_library(early_release MODULE early_release.cpp)
fasttts_set_options(early_release)
target_link_libraries(early_release PRIVATE FastTTS::core)
set_target_properties(early_release PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(emulated_torch early_release)
