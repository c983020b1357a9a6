# A project that uses FastTTS. It has a C++ compiler and nothing else.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

if(FASTTTS_SOURCE)
  add_subdirectory(${FASTTTS_SOURCE} fasttts)
else()
  find_package(FastTTS 0.1 REQUIRED COMPONENTS ${COMPONENTS})
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE FastTTS::${LINK})
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror)
