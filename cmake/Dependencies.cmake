# fasttts_require(<name>...) finds each dependency, as the target fasttts_dep::<name>, or stops with
# the package to install. It looks for a header and a library, not for a package's own CMake files,
# which differ between distributions and are absent from the bundle of `./run gpu-check`.

#                             header                     library        Debian package
set(fasttts_dep_benchmark     benchmark/benchmark.h      benchmark      libbenchmark-dev)
set(fasttts_dep_boost_context boost/context/fiber.hpp    boost_context  libboost-context-dev)
set(fasttts_dep_boost_locale  boost/locale/utf.hpp       -              libboost-dev)
set(fasttts_dep_lockfree      boost/lockfree/spsc_queue.hpp -           libboost-dev)
set(fasttts_dep_cli11         CLI/CLI.hpp                -              libcli11-dev)
set(fasttts_dep_doctest       doctest/doctest.h          -              doctest-dev)
set(fasttts_dep_eigen         Eigen/Core                 -              libeigen3-dev)
set(fasttts_dep_gloo          gloo/allreduce.h           gloo           libgloo-dev)
set(fasttts_dep_highway       hwy/highway.h              hwy            libhwy-dev)
set(fasttts_dep_json          nlohmann/json.hpp          -              nlohmann-json3-dev)
set(fasttts_dep_sndfile       sndfile.hh                 sndfile        libsndfile1-dev)
set(fasttts_dep_soxr          soxr.h                     soxr           libsoxr-dev)
set(fasttts_dep_stb           stb/stb_image_write.h      -              libstb-dev)
set(fasttts_dep_zlib          zlib.h                     z              zlib1g-dev)

find_package(Threads REQUIRED)

# fasttts_find(<variable> <name>...) does not stop, and sets the variable to the missing packages.
function(fasttts_find missing_variable)
  set(missing "")
  foreach(name IN LISTS ARGN)
    if(TARGET fasttts_dep::${name})
      continue()
    endif()
    list(GET fasttts_dep_${name} 0 header)
    list(GET fasttts_dep_${name} 1 library)
    list(GET fasttts_dep_${name} 2 package)

    find_path(FASTTTS_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES eigen3)
    if(NOT library STREQUAL "-")
      find_library(FASTTTS_${name}_LIBRARY ${library})
    endif()
    if("${FASTTTS_${name}_INCLUDE_DIR};${FASTTTS_${name}_LIBRARY}" MATCHES "-NOTFOUND")
      string(APPEND missing " ${package}")
      continue()
    endif()

    add_library(fasttts_dep::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(fasttts_dep::${name} INTERFACE ${FASTTTS_${name}_INCLUDE_DIR})
    target_link_libraries(fasttts_dep::${name} INTERFACE ${FASTTTS_${name}_LIBRARY})
  endforeach()
  set(${missing_variable} "${missing}" PARENT_SCOPE)
endfunction()

function(fasttts_require)
  fasttts_find(missing ${ARGN})
  if(missing)
    message(FATAL_ERROR "FastTTS lacks a dependency. On Debian or Ubuntu: apt-get install${missing}")
  endif()
endfunction()
