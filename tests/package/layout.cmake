# Checks two rules of the source tree: cmake -DSOURCE=... -DBUILD=... -P layout.cmake
#
# - An area includes only itself and core. Files in kernels/ may also include simt.
# - A header outside a detail/ folder puts only forward declarations in namespace detail.
#
# It then plants faults in a small tree of its own, and checks that each one is reported.

cmake_minimum_required(VERSION 3.22)

# These folders are optional components of an area.
set(owner_of_gloo gradients)
set(owner_of_nccl gradients)
set(owner_of_cudnn attention)

# The area of a path below include/fasttts, kernels or src: its first folder, or its own name.
function(area_of path result)
  string(REGEX MATCH "^[^/.]+" area "${path}")
  if(DEFINED owner_of_${area})
    set(area ${owner_of_${area}})
  endif()
  set(${result} ${area} PARENT_SCOPE)
endfunction()

# Appends to `problems` each include of `file` that reaches into another of the `areas`.
function(check_includes root file areas)
  string(REGEX REPLACE "^(include/fasttts|kernels|src)/" "" path ${file})
  area_of(${path} own)
  set(allowed ${own} core)
  if(file MATCHES "^kernels/")
    list(APPEND allowed simt)
  endif()
  file(STRINGS ${root}/${file} lines REGEX "^ *# *include")
  string(REGEX MATCHALL "[<\"][^<>\";]+/[^<>\";]+[>\"]" includes "${lines}")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^.(fasttts/)?(.*).$" "\\2" path ${include})
    area_of(${path} area)
    # A path through ".." could hide the area that it reaches.
    if(path MATCHES "\\.\\./" OR (area IN_LIST areas AND NOT area IN_LIST allowed))
      list(APPEND problems "${file} includes ${include}, which is outside ${own} and core")
    endif()
  endforeach()
  set(problems "${problems}" PARENT_SCOPE)
endfunction()

# Appends to `problems` if the public header `file` has private code.
function(check_public_header root file)
  file(READ ${root}/${file} text)
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "(template <[^;{}]*>[ \n]*)?(class|struct) [A-Za-z0-9_]+;" "" text "${text}")
  if(text MATCHES "namespace (fasttts::)?detail[a-z_:]* {[ \n]*[^} \n]")
    list(APPEND problems "${file} has more than forward declarations in namespace detail")
  endif()
  set(problems "${problems}" PARENT_SCOPE)
endfunction()

# Sets `problems` to the broken rules in the tree at `root`.
function(check_tree root)
  file(GLOB_RECURSE files RELATIVE ${root} ${root}/include/fasttts/* ${root}/kernels/* ${root}/src/*)
  list(FILTER files INCLUDE REGEX "\\.(h|hpp|cpp|cu|cuh)$")
  list(FILTER files EXCLUDE REGEX "^src/python/")
  if(NOT files)
    message(FATAL_ERROR "There are no sources in ${root}")
  endif()

  set(areas "")
  foreach(file IN LISTS files)
    string(REGEX REPLACE "^(include/fasttts|kernels|src)/" "" path ${file})
    area_of(${path} area)
    list(APPEND areas ${area})
  endforeach()
  list(REMOVE_DUPLICATES areas)

  set(problems "")
  foreach(file IN LISTS files)
    if(NOT file STREQUAL "include/fasttts/fasttts.hpp")  # Its job is to include every area.
      check_includes(${root} ${file} "${areas}")
    endif()
    if(file MATCHES "^include/" AND NOT file MATCHES "/detail/")
      check_public_header(${root} ${file})
    endif()
  endforeach()
  set(problems "${problems}" PARENT_SCOPE)
endfunction()

# Writes `text` as `file` in a tree that has no other fault, and expects `count` problems.
function(plant count file text)
  set(root ${BUILD}/package/planted)
  file(REMOVE_RECURSE ${root})
  foreach(empty IN ITEMS include/fasttts/fasttts.hpp include/fasttts/gradients.hpp
                         kernels/simt/simt.cuh src/core/scratch.hpp src/vocoder/filter.hpp)
    file(WRITE ${root}/${empty} "")
  endforeach()
  file(WRITE ${root}/${file} "#pragma once\n${text}\n")
  check_tree(${root})
  list(LENGTH problems found)
  if(NOT found EQUAL count)
    message(SEND_ERROR "Expected ${count} problems in ${file}, but found ${found}: ${text}")
  endif()
endfunction()

check_tree(${SOURCE})
foreach(problem IN LISTS problems)
  message(SEND_ERROR "${problem}")
endforeach()

plant(1 src/data/a.cpp [[#include "vocoder/filter.hpp"]])
plant(1 src/core/loops/a.hpp [[#include <fasttts/gradients/clip.hpp>]])
plant(1 include/fasttts/timing.hpp [[#include "fasttts/gradients.hpp"]])
plant(1 include/fasttts/data/detail/a.hpp [[#include "fasttts/fasttts.hpp"]])
plant(1 kernels/cudnn/a.cpp [[#include "nccl/library.hpp"]])
plant(1 kernels/data/a.cu [[#include "../vocoder/filter.hpp"]])
plant(1 src/data/a.cpp [[#include "simt/simt.cuh"]])
plant(0 kernels/data/a.cu [[#include "simt/simt.cuh"]])
plant(0 kernels/nccl/a.cpp [[#include "fasttts/gradients.hpp"]])
plant(1 include/fasttts/data/a.hpp "namespace detail {\nstruct A {};\n}")
plant(1 include/fasttts/data/a.hpp "namespace fasttts::detail {\nclass A;\nvoid f();\n}")
plant(0 include/fasttts/data/a.hpp "namespace detail {\nclass A;\n}")
plant(0 include/fasttts/data/detail/a.hpp "namespace detail {\nstruct A {};\n}")
