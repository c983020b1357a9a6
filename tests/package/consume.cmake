# Builds and runs the consumer project: cmake -DCASE=<case> -DSOURCE=... -DBUILD=... -P consume.cmake

set(work ${BUILD}/package/${CASE})
file(REMOVE_RECURSE ${work})
set(configure ${CMAKE_COMMAND} -S ${SOURCE}/tests/package/consumer -B ${work}/build -G Ninja
              -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CUDA_COMPILER=/absent/nvcc
              -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(expect text pattern)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "Expected \"${pattern}\" in: ${text}")
  endif()
endfunction()

function(consume expected)
  run(${configure} ${ARGN})
  run(${CMAKE_COMMAND} --build ${work}/build)
  execute_process(COMMAND ${work}/build/consumer OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  expect("${output}" "silence is -11.51; ${expected}")
endfunction()

function(install_and_move build)
  run(${CMAKE_COMMAND} --install ${build} --prefix ${work}/installed)
  file(RENAME ${work}/installed "${work}/moved here")
endfunction()
set(prefix "-DCMAKE_PREFIX_PATH=${work}/moved here")

# Builds and runs one of the examples that are projects of their own.
function(run_example name expected)
  run(${CMAKE_COMMAND} -S ${SOURCE}/examples/${name} -B ${work}/${name} -G Ninja ${prefix}
      -DCMAKE_CXX_COMPILER=${COMPILER} ${ARGN})
  run(${CMAKE_COMMAND} --build ${work}/${name})
  execute_process(COMMAND ${work}/${name}/${name} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  expect("${output}" "${expected}")
endfunction()
set(with_nvcc -DCMAKE_CUDA_COMPILER=${NVCC} -DCMAKE_CUDA_ARCHITECTURES=75
              -DCMAKE_CUDA_FLAGS=--Werror=all-warnings)
set(without_nvcc "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror")

# The tutorial's output. It is matched to the end, where a GPU's run comes if there is one.
set(trained "step  0: loss 15.03\n.*step 50: loss 7.3[56]\ndurations of clip 0: 4 9 6 12 5 8\n$")

if(CASE STREQUAL "moved")
  install_and_move(${BUILD})
  if(WITH_CUDA)
    consume("with CUDA" ${prefix} -DCOMPONENTS=cuda -DLINK=FastTTS)

    # A user's own kernel needs only the installed headers.
    run_example(own_operation "1.00 1.03 1.06" ${with_nvcc})
    run_example(own_trainer "${trained}" ${with_nvcc})
  else()
    run_example(own_trainer "${trained}" ${without_nvcc})
  endif()
  consume("without CUDA" ${prefix} -DCOMPONENTS=cpu -DLINK=cpu)
elseif(CASE STREQUAL "subdirectory")
  consume("without CUDA" -DFASTTTS_SOURCE=${SOURCE} -DFASTTTS_CUDA=OFF -DLINK=FastTTS)

  # That was a CPU-only build. Installed, it serves a CPU consumer and refuses one that needs CUDA.
  install_and_move(${work}/build)
  file(REMOVE_RECURSE ${work}/build)
  consume("without CUDA" ${prefix} -DCOMPONENTS=cpu -DLINK=FastTTS)
  run_example(own_trainer "${trained}" ${without_nvcc})
  execute_process(COMMAND ${configure} -DCOMPONENTS=cuda OUTPUT_QUIET ERROR_VARIABLE error)
  expect("${error}" "built without the component \"cuda\"")
else()
  message(FATAL_ERROR "Unknown case \"${CASE}\"")
endif()
