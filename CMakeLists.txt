cmake_minimum_required(VERSION 3.22)

file(STRINGS include/fasttts/core/version.hpp version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(FastTTS VERSION ${version} LANGUAGES CXX
        DESCRIPTION "CUDA and SIMD kernels for text-to-speech training")

set(FASTTTS_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO, ON or OFF")
set_property(CACHE FASTTTS_CUDA PROPERTY STRINGS AUTO ON OFF)
option(FASTTTS_ALL_CPUS "Compile every SIMD target, and not only those that this machine needs" ON)
option(FASTTTS_ALL_GPUS "Compile for every supported GPU, and not only for those of this machine" OFF)
option(FASTTTS_PYTHON "Build the Python module" OFF)
option(FASTTTS_TESTS "Build the tests" OFF)
option(FASTTTS_EXAMPLES "Build the examples" OFF)
option(FASTTTS_BENCHMARKS "Build the benchmarks" OFF)
option(FASTTTS_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Cudnn.cmake)
include(cmake/Communicators.cmake)
include(cmake/Targets.cmake)

add_library(fasttts_core INTERFACE)
target_compile_features(fasttts_core INTERFACE cxx_std_17)
target_include_directories(fasttts_core INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
fasttts_export(core)

add_subdirectory(src)
add_subdirectory(kernels)

add_library(fasttts_FastTTS INTERFACE)
get_property(components GLOBAL PROPERTY fasttts_components)
list(TRANSFORM components PREPEND FastTTS::)
target_link_libraries(fasttts_FastTTS INTERFACE ${components})
fasttts_export(FastTTS)

if(FASTTTS_EXAMPLES OR FASTTTS_TESTS OR FASTTTS_PYTHON)
  add_subdirectory(examples)
endif()
if(FASTTTS_PYTHON)
  include(cmake/Python.cmake)
  add_subdirectory(src/python)
endif()
if(FASTTTS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FASTTTS_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
include(cmake/Summary.cmake)
