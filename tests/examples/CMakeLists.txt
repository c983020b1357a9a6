fasttts_add_program(test_aligner
  SOURCES aligner_test.cpp aligner_input_test.cpp aligner_text_test.cpp
  LINK example_parts FastTTS::cpu test_support NEEDS doctest)
fasttts_add_test(aligner test_aligner --test-suite-exclude=data LABELS cpu)
fasttts_add_test(aligner.data test_aligner --test-suite=data LABELS data)

# The programs as users run them. On a machine with no driver, this also shows that a CUDA build
# loads and runs its CPU paths.
fasttts_add_test(demo forced_aligner --out ${CMAKE_CURRENT_BINARY_DIR}/demo LABELS demo)
set_tests_properties(demo PROPERTIES PASS_REGULAR_EXPRESSION "Mean boundary error: [01]\\.")
fasttts_add_test(demo.missing_corpus forced_aligner --corpus absent.csv LABELS demo)
set_tests_properties(demo.missing_corpus PROPERTIES WILL_FAIL ON)
fasttts_add_test(quick_start quick_start LABELS demo)
set_tests_properties(quick_start PROPERTIES PASS_REGULAR_EXPRESSION "^success: 2 1 3")

if(FASTTTS_WITH_GLOO)
  fasttts_add_test(data_parallel data_parallel --ranks 3 LABELS demo)
  set_tests_properties(data_parallel PROPERTIES PASS_REGULAR_EXPRESSION "step 100 on 3 ranks: loss 0.0000")
endif()
