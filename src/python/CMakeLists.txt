find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "The Python module needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS
  native/alignment.cpp
  native/attention.cpp
  native/durations.cpp
  native/gradients.cpp
  native/location.cpp
  native/module.cpp
  native/plan.cpp
  native/scores.cpp
  native/spectrogram.cpp
  native/timing.cpp)
if(FASTTTS_WITH_AUDIO)
  target_sources(_native PRIVATE native/corpus.cpp native/loader.cpp)
endif()
fasttts_set_options(_native)
target_include_directories(_native PRIVATE .)
target_link_libraries(_native PRIVATE FastTTS::cpu
  $<TARGET_NAME_IF_EXISTS:FastTTS::audio> $<TARGET_NAME_IF_EXISTS:FastTTS::cuda>)
# Our CUDA runtime must not meet PyTorch's, which may be another version.
target_link_options(_native PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(FASTTTS_WITH_CUDA)
  string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
  target_compile_definitions(_native PRIVATE FASTTTS_CUDA_ARCHITECTURES="${architectures}")
endif()

if(SKBUILD)
  install(TARGETS _native DESTINATION fasttts COMPONENT python)
else()
  # The build tree's python/ can be put on PYTHONPATH. Its sources are links, so edits show at once.
  set(package ${PROJECT_BINARY_DIR}/python/fasttts)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fasttts fasttts/*)
  file(MAKE_DIRECTORY ${package})
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fasttts/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
