# A project of its own, which uses an installed FastTTS. docs/tutorials/cpp.md explains it.
cmake_minimum_required(VERSION 3.22)
project(OwnTrainer LANGUAGES CXX)

find_package(FastTTS REQUIRED COMPONENTS cpu)

# The optimizer is the program's own kernel, so nvcc compiles the file if FastTTS has CUDA.
if(TARGET FastTTS::cuda)
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  set_source_files_properties(main.cpp PROPERTIES LANGUAGE CUDA)
endif()

add_executable(own_trainer main.cpp)
target_link_libraries(own_trainer PRIVATE FastTTS::FastTTS)
