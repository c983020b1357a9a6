fasttts_add_program(quick_start SOURCES quick_start.cpp LINK FastTTS::cpu)

# The aligner's parts are apart from its main, so that the tests can run them on the emulator.
fasttts_add_program(forced_aligner_parts OBJECTS
  SOURCES forced_aligner/audio.cpp forced_aligner/corpus.cpp forced_aligner/model.cpp
          forced_aligner/output.cpp forced_aligner/picture.cpp forced_aligner/synthetic.cpp
          forced_aligner/text.cpp
  NEEDS eigen json sndfile soxr stb)
target_include_directories(forced_aligner_parts PUBLIC .)

fasttts_add_program(forced_aligner
  SOURCES forced_aligner/main.cpp LINK forced_aligner_parts FastTTS::FastTTS NEEDS cli11)
