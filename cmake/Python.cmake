find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "The Python module needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind CONFIG REQUIRED)

# Fills a folder of the build tree with links to a package's sources, so that edits show at once.
function(fasttts_link_entries sources folder)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/*)
  file(MAKE_DIRECTORY ${folder})
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${sources}/${entry} ${folder}/${entry} SYMBOLIC)
  endforeach()
endfunction()
