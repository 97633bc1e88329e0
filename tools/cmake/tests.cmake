# Makes the test programs, which the target `tests` builds.

add_custom_target(tests)

if(WEIR_COMPILER)
  add_dependencies(tests c_api)
  add_test(NAME example_builds_a_graph COMMAND c_api)
  add_test(NAME example_runs_a_file
           COMMAND c_api ${PROJECT_SOURCE_DIR}/tools/examples/digits.txt)
  set_tests_properties(example_runs_a_file PROPERTIES
                       PASS_REGULAR_EXPRESSION "^digit: i64.1.\nprobability: f32.1, 10.\n$")
endif()

# tests/FOLDER/NAME_test.c is the program FOLDER_NAME_test. The other C files of that folder
# are its helpers, and may be used by the folders that name it.
function(weir_test_folder folder)
  file(GLOB helpers CONFIGURE_DEPENDS tests/${folder}/*.c)
  set(programs ${helpers})
  list(FILTER programs INCLUDE REGEX "_test\\.c$")
  list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
  if(helpers)
    add_library(testing_${folder} STATIC EXCLUDE_FROM_ALL ${helpers})
    target_link_libraries(testing_${folder} PUBLIC ${ARGN})
  else()
    add_library(testing_${folder} INTERFACE)
    target_link_libraries(testing_${folder} INTERFACE ${ARGN})
  endif()
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${folder}_${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${folder}_${name} PRIVATE testing_${folder})
    set_target_properties(${folder}_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    add_dependencies(tests ${folder}_${name})
    add_test(NAME ${folder}_${name} COMMAND ${folder}_${name}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endfunction()

# The one test that links the shared runtime and nothing else of Weir.
add_executable(runtime_library_test EXCLUDE_FROM_ALL tests/runtime/shared/library_test.c
               tests/runtime/assembler.c tests/runtime/folder.c)
target_include_directories(runtime_library_test PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(runtime_library_test SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(runtime_library_test PRIVATE libweir_rt ${CMOCKA_LIBRARY})
set_target_properties(runtime_library_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
add_dependencies(tests runtime_library_test)
add_test(NAME runtime_library_test COMMAND runtime_library_test)

weir_test_folder(runtime layer_runtime ${CMOCKA_LIBRARY})
if(WEIR_COMPILER)
  weir_test_folder(ir testing_runtime layer_ir)
  weir_test_folder(frontend testing_ir layer_frontend)
  weir_test_folder(passes testing_ir layer_passes)
  weir_test_folder(codegen testing_passes layer_codegen llvm_shared)
  weir_test_folder(model testing_frontend layer_model llvm_shared)
  weir_test_folder(train testing_frontend layer_train llvm_shared)
  weir_test_folder(inspect testing_runtime layer_inspect llvm_shared)
  include(${CMAKE_CURRENT_LIST_DIR}/fuzz.cmake)
  weir_test_folder(system testing_model)
  weir_test_folder(faults testing_system layer_train layer_inspect llvm_shared)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tests/faults/calls.c)
  file(STRINGS tests/faults/calls.c wrapped REGEX "^(FALLIBLE|WRAPPER)\\(")
  list(TRANSFORM wrapped REPLACE "^[A-Z]+\\(([a-z_0-9]+),.*" "LINKER:--wrap=\\1")
  target_link_options(testing_faults INTERFACE ${wrapped})
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_tests.cmake)
endif()

# These need two builds and QEMU, so tools/test runs them rather than ctest.
add_executable(emulated_runner EXCLUDE_FROM_ALL tests/emulated/runner.c)
target_include_directories(emulated_runner PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(emulated_runner PRIVATE libweir_rt)
if(WEIR_COMPILER)
  add_executable(emulated_test EXCLUDE_FROM_ALL tests/emulated/emulated_test.c)
  target_link_libraries(emulated_test PRIVATE testing_codegen)
endif()

# Scripts build these against an installed Weir. The target gives the linter their flags.
if(WEIR_COMPILER)
  file(GLOB user_programs tests/package/*.c tools/bench/programs/*.c tools/examples/plugin.c)
  add_library(user_programs OBJECT EXCLUDE_FROM_ALL ${user_programs})
  target_link_libraries(user_programs PRIVATE libweir)
endif()

# A benchmark against oneTBB, and the only C++, so it is there only if both are.
find_library(TBB_LIBRARY tbb)
find_program(CXX_PROGRAM c++)
if(WEIR_COMPILER AND TBB_LIBRARY AND CXX_PROGRAM AND NOT WEIR_SANITIZE)
  enable_language(CXX)
  add_library(flow_graph STATIC EXCLUDE_FROM_ALL tools/bench/task_cost/flow_graph.cpp)
  set_target_properties(flow_graph PROPERTIES CXX_STANDARD 17 COMPILE_OPTIONS -Wall)
  add_executable(task_cost EXCLUDE_FROM_ALL tools/bench/task_cost/task_cost.c)
  target_link_libraries(task_cost PRIVATE layer_codegen llvm_shared flow_graph ${TBB_LIBRARY})
endif()

# No test reads or fills the user's cache. This stays last, so that it covers them all.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT WEIR_CACHE=off)
