# Sets FASTTTS_WITH_CUDNN. Only headers are needed to build: the library is loaded on first use.

set(FASTTTS_WITH_CUDNN OFF)
if(NOT FASTTTS_WITH_CUDA OR SKBUILD)
  set(fasttts_cudnn_summary "off (it is part of a CUDA build for C++)")
  return()
endif()

find_path(FASTTTS_cudnn_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(FASTTTS_cudnn_frontend_INCLUDE_DIR cudnn_frontend.h)
if(NOT FASTTTS_cudnn_INCLUDE_DIR)
  set(fasttts_cudnn_summary "off (install cuDNN 9: NVIDIA's libcudnn9-dev-cuda-${CUDAToolkit_VERSION_MAJOR})")
elseif(NOT FASTTTS_cudnn_frontend_INCLUDE_DIR)
  set(fasttts_cudnn_summary
      "off (pip install --no-deps --target DIR nvidia-cudnn-frontend==1.18.0, and add DIR to CMAKE_PREFIX_PATH)")
else()
  set(FASTTTS_WITH_CUDNN ON)
  set(fasttts_cudnn_summary "on")
endif()
