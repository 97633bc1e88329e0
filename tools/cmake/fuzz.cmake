# The fuzz targets: a test that replays their findings, and the program that tools/fuzz runs.

set(tensor_readers arrays.c npy.c npz.c paths.c text.c)
list(TRANSFORM tensor_readers PREPEND tools/weir/)
add_library(fuzz_targets STATIC EXCLUDE_FROM_ALL tests/fuzz/file_targets.c
            tests/fuzz/graph_targets.c tests/fuzz/inspection.c tests/fuzz/sparse.c ${tensor_readers})
target_link_libraries(fuzz_targets PUBLIC layer_inspect llvm_shared ${ZIP_LIBRARY})

add_executable(fuzz_findings_test EXCLUDE_FROM_ALL tests/fuzz/findings_test.c)
target_link_libraries(fuzz_findings_test PRIVATE fuzz_targets ${CMOCKA_LIBRARY})
set_target_properties(fuzz_findings_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
add_dependencies(tests fuzz_findings_test)
add_test(NAME fuzz_findings_test COMMAND fuzz_findings_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Only clang can link it, but in any build it gives the linter its flags.
add_executable(fuzzer EXCLUDE_FROM_ALL tests/fuzz/fuzzer.c tests/fuzz/mutate.c
               tests/fuzz/mutate_onnx.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

add_executable(print_models EXCLUDE_FROM_ALL tests/fuzz/print_models.c)
target_link_libraries(print_models PRIVATE layer_frontend)
