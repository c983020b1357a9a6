# The settings of everything that this project compiles. None of them reaches a consumer.
function(fasttts_set_options target)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow $<$<BOOL:${FASTTTS_WERROR}>:-Werror>>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  if(FASTTTS_WERROR)
    # This is the test that no kernel spills, or keeps anything else in local memory.
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings
        -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error>)
  endif()
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17 CXX_EXTENSIONS OFF CUDA_STANDARD 17 POSITION_INDEPENDENT_CODE ON)
endfunction()

# fasttts_precompile(<target> <header>...) shortens pip's builds. Every other build goes without, so
# that it notices a missing include.
function(fasttts_precompile target)
  if(SKBUILD)
    list(TRANSFORM ARGN REPLACE ".+" "<\\0>")
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# Offers fasttts_<component> as FastTTS::<component>, in the build tree and once installed.
function(fasttts_export component)
  add_library(FastTTS::${component} ALIAS fasttts_${component})
  set_target_properties(fasttts_${component} PROPERTIES EXPORT_NAME ${component})
  set_property(GLOBAL APPEND PROPERTY fasttts_components ${component})
endfunction()

# A compiled component. It is a shared library that keeps its dependencies to itself, so that a
# consumer needs neither Highway's headers nor the CUDA toolkit. In a wheel it is part of the module.
function(fasttts_add_component component)
  set(target fasttts_${component})
  if(SKBUILD)
    add_library(${target} STATIC ${ARGN})
  else()
    add_library(${target} SHARED ${ARGN})
  endif()
  fasttts_set_options(${target})
  fasttts_export(${component})
  target_link_libraries(${target} PUBLIC FastTTS::core)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  # Inline headers call into `detail`, so a program must be rebuilt for each minor release.
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# A test, example or benchmark: fasttts_add_program(<name> SOURCES ... LINK ... NEEDS <dependency>...)
# With OBJECTS it is a set of object files for several programs to link, and with ARCHIVE a static
# library, which also holds the object files that it links.
function(fasttts_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ARCHIVE;OBJECTS" "" "SOURCES;LINK;NEEDS")
  if(arg_OBJECTS)
    add_library(${name} OBJECT ${arg_SOURCES})
  elseif(arg_ARCHIVE)
    add_library(${name} STATIC ${arg_SOURCES})
  else()
    add_executable(${name} ${arg_SOURCES})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  endif()
  fasttts_set_options(${name})
  fasttts_require(${arg_NEEDS})
  list(TRANSFORM arg_NEEDS PREPEND fasttts_dep::)
  target_link_libraries(${name} PUBLIC FastTTS::core ${arg_LINK} ${arg_NEEDS})
endfunction()
