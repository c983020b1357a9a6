foreach(case IN ITEMS moved subdirectory)
  fasttts_add_test(package.${case} ${CMAKE_COMMAND}
    -DCASE=${case} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
    -DCOMPILER=${CMAKE_CXX_COMPILER} -DWITH_CUDA=${FASTTTS_WITH_CUDA} -DNVCC=${CMAKE_CUDA_COMPILER}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/consume.cmake
    LABELS package)
endforeach()
set_property(TEST package.subdirectory APPEND PROPERTY LABELS slow)

foreach(check IN ITEMS layout released_headers)
  fasttts_add_test(package.${check} ${CMAKE_COMMAND}
    -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/${check}.cmake
    LABELS package)
endforeach()

# Each installed header compiles alone, as strict C++17.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.hpp)
fasttts_require(eigen)
fasttts_add_test(package.headers ${CMAKE_CXX_COMPILER}
  -std=c++17 -fsyntax-only -pedantic-errors -I${PROJECT_SOURCE_DIR}/include
  -isystem ${FASTTTS_eigen_INCLUDE_DIR} ${headers}
  LABELS package slow)

fasttts_add_test(package.names ${CMAKE_CXX_COMPILER}
  -std=c++17 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/names.cpp
  LABELS package)
