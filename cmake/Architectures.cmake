# Chooses the CUDA architectures to compile for, when the user has named none.

# Machine code for each generation that the toolkit has, and PTX for the GPUs after them.
function(fasttts_all_architectures variable)
  # Blackwell came with CUDA 12.8, and CUDA 13 dropped Volta.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
    set(architectures 75-real 80-real 86-real 90)
  else()
    # sm_110 runs the PTX of sm_100, and not that of sm_120.
    set(architectures 75-real 80-real 86-real 90-real 100 120)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(PREPEND architectures 70-real)
  endif()
  set(${variable} ${architectures} PARENT_SCOPE)
endfunction()

# Each of this machine's GPUs gets the newest of those architectures that it can run, which is the
# code that a wheel would give it. A GPU that is too old gets none, since it may only drive a
# display. If that leaves nothing, the build is meant for another machine and gets them all.
function(fasttts_default_architectures variable)
  fasttts_all_architectures(all)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE report RESULT_VARIABLE status ERROR_QUIET TIMEOUT 30)
  set(capabilities "")
  if(status EQUAL 0)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${report}")
  endif()

  set(chosen "")
  foreach(capability IN LISTS capabilities)
    string(REPLACE "." "" capability ${capability})
    set(newest "")
    foreach(architecture IN LISTS all)
      string(REPLACE "-real" "" number ${architecture})
      if(number LESS_EQUAL capability)
        set(newest ${number})
      endif()
    endforeach()
    list(APPEND chosen ${newest})
  endforeach()

  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  if(NOT chosen)
    set(chosen ${all})
  endif()
  set(${variable} ${chosen} PARENT_SCOPE)
endfunction()
