# Every released include path still exists: cmake -DSOURCE=... -P released_headers.cmake

cmake_minimum_required(VERSION 3.22)

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/released_headers.txt paths REGEX "^[^#]")
if(NOT "fasttts/fasttts.hpp" IN_LIST paths)
  message(FATAL_ERROR "released_headers.txt does not list fasttts/fasttts.hpp")
endif()
foreach(path IN LISTS paths)
  if(NOT EXISTS ${SOURCE}/include/${path})
    message(SEND_ERROR "<${path}> has been released, and is missing. "
                       "Keep it as a header that includes the new home of its names.")
  endif()
endforeach()
