# The Python module holds the aligner and the feature extractor, if their dependencies are here.
if(NOT FASTTTS_EXAMPLES AND NOT FASTTTS_TESTS)
  fasttts_find(missing cli11 eigen stb)
  if(missing OR NOT FASTTTS_WITH_AUDIO)
    return()
  endif()
endif()

# What is apart from the programs' mains, so that the tests can run it on the emulator.
fasttts_add_program(example_parts OBJECTS
  SOURCES common/clip_files.cpp common/corpus.cpp common/files.cpp common/text.cpp
          forced_aligner/batches.cpp forced_aligner/cepstra.cpp forced_aligner/fit.cpp
          forced_aligner/model.cpp forced_aligner/output.cpp forced_aligner/picture.cpp
          forced_aligner/states.cpp forced_aligner/synthetic.cpp forced_aligner/transcript.cpp
          train_aligner/checkpoint.cpp
  LINK FastTTS::audio
  NEEDS boost_locale eigen json sndfile stb)
target_include_directories(example_parts PUBLIC .)
fasttts_precompile(example_parts Eigen/Core filesystem fasttts/core.hpp)

fasttts_add_program(programs ARCHIVE
  SOURCES extract_features/program.cpp forced_aligner/program.cpp
  LINK example_parts FastTTS::cpu $<TARGET_NAME_IF_EXISTS:FastTTS::cuda> NEEDS cli11)
if(SKBUILD)
  # As one file they compile CLI11 once, which is most of their time.
  set_target_properties(programs PROPERTIES UNITY_BUILD ON)
endif()

if(NOT FASTTTS_EXAMPLES AND NOT FASTTTS_TESTS)
  return()
endif()

fasttts_add_program(quick_start SOURCES quick_start.cpp LINK FastTTS::cpu)
fasttts_add_program(extract_features SOURCES extract_features/main.cpp LINK programs)
fasttts_add_program(forced_aligner SOURCES forced_aligner/main.cpp LINK programs)
fasttts_add_program(train_aligner
  SOURCES train_aligner/main.cpp LINK example_parts FastTTS::FastTTS NEEDS cli11)

if(FASTTTS_WITH_CUDA)
  fasttts_add_program(trainer_kernels OBJECTS
    SOURCES train_aligner/kernels.cu LINK FastTTS::cuda CUDA::cudart_static)
  target_include_directories(trainer_kernels PRIVATE .)
  target_link_libraries(train_aligner PRIVATE trainer_kernels)
endif()

if(FASTTTS_WITH_GLOO)
  fasttts_add_program(data_parallel SOURCES data_parallel.cpp LINK FastTTS::gloo NEEDS cli11 eigen)
endif()
