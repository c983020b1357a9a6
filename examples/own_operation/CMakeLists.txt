# A project of its own, which uses an installed FastTTS.
cmake_minimum_required(VERSION 3.22)
project(OwnOperation LANGUAGES CXX CUDA)

find_package(FastTTS REQUIRED COMPONENTS cpu cuda)
add_executable(own_operation main.cu)
target_link_libraries(own_operation PRIVATE FastTTS::FastTTS)
target_compile_features(own_operation PRIVATE cuda_std_17)
