# fasttts_add_python_module(<target> <package folder> <CUDA library>) builds fasttts._native. The
# tests build it a second time, with the emulator as its CUDA library.
function(fasttts_add_python_module target package cuda_library)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(sources alignment attention durations gradients layers location mel_options module plan scores
    screening spectrogram tensor timing)
  if(FASTTTS_WITH_AUDIO)
    list(APPEND sources corpus loader)
  endif()
  list(TRANSFORM sources REPLACE ".+" "${here}/native/\\0.cpp")
  file(GLOB layer_sources CONFIGURE_DEPENDS ${here}/native/layers/*.cpp)

  nanobind_add_module(${target} STABLE_ABI NB_SUPPRESS_WARNINGS ${sources} ${layer_sources})
  fasttts_set_options(${target})
  # nanobind optimizes for size, but these files loop over all of a model's tensors.
  set_source_files_properties(${here}/native/gradients.cpp ${here}/native/screening.cpp
                              ${here}/native/tensor.cpp PROPERTIES COMPILE_OPTIONS -O2
                              SKIP_PRECOMPILE_HEADERS ON)
  fasttts_precompile(${target} native/call.hpp fasttts/layers.hpp)
  target_include_directories(${target} PRIVATE ${here})
  target_link_libraries(${target} PRIVATE FastTTS::cpu
    $<TARGET_NAME_IF_EXISTS:FastTTS::audio> $<TARGET_NAME_IF_EXISTS:${cuda_library}>)
  # Our CUDA runtime must not meet PyTorch's, which may be another version.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
    fasttts_link_entries(${here}/fasttts ${package})
  endif()
endfunction()

# The build tree's python/ can be put on PYTHONPATH.
fasttts_add_python_module(_native ${PROJECT_BINARY_DIR}/python/fasttts FastTTS::cuda)
if(FASTTTS_WITH_CUDA)
  string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
  target_compile_definitions(_native PRIVATE FASTTTS_CUDA_ARCHITECTURES="${architectures}"
    FASTTTS_CUDA_VERSION="${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
endif()
if(TARGET programs)
  target_sources(_native PRIVATE native/programs.cpp)
  target_link_libraries(_native PRIVATE programs)
  target_compile_definitions(_native PRIVATE FASTTTS_HAS_PROGRAMS)
endif()
if(SKBUILD)
  target_link_options(_native PRIVATE
    $<$<PLATFORM_ID:Linux>:LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map>)
  install(TARGETS _native DESTINATION fasttts COMPONENT python)
endif()
