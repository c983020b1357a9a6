# find_package(FastTTS COMPONENTS core cpu audio cuda cudnn gloo nccl). It looks for no other package.
include("${CMAKE_CURRENT_LIST_DIR}/FastTTSTargets.cmake")

foreach(_fasttts_component IN LISTS FastTTS_FIND_COMPONENTS)
  if(TARGET FastTTS::${_fasttts_component})
    set(FastTTS_${_fasttts_component}_FOUND TRUE)
  else()
    set(FastTTS_${_fasttts_component}_FOUND FALSE)
    if(FastTTS_FIND_REQUIRED_${_fasttts_component})
      set(FastTTS_FOUND FALSE)
      set(FastTTS_NOT_FOUND_MESSAGE
          "This FastTTS was built without the component \"${_fasttts_component}\".")
    endif()
  endif()
endforeach()
unset(_fasttts_component)
