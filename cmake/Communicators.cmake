# Sets FASTTTS_WITH_GLOO and FASTTTS_WITH_NCCL. A wheel has neither: Python uses torch.distributed,
# whose own Gloo would clash with ours.

set(FASTTTS_WITH_GLOO OFF)
set(FASTTTS_WITH_NCCL OFF)
set(fasttts_gloo_summary "off (it is for C++)")
set(fasttts_nccl_summary "off (it is part of a CUDA build for C++)")
if(SKBUILD)
  return()
endif()

fasttts_find(missing gloo)
if(missing)
  set(fasttts_gloo_summary "off (apt-get install${missing})")
else()
  set(FASTTTS_WITH_GLOO ON)
  set(fasttts_gloo_summary "on")
endif()

if(FASTTTS_WITH_CUDA)
  find_path(FASTTTS_nccl_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  set(fasttts_nccl_summary "off (install NCCL 2.14 or later: NVIDIA's libnccl-dev)")
  if(FASTTTS_nccl_INCLUDE_DIR)
    set(FASTTTS_WITH_NCCL ON)
    set(fasttts_nccl_summary "on")
  endif()
endif()
