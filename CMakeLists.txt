cmake_minimum_required(VERSION 3.22)
project(Weir VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(WEIR_WERROR "Treat warnings as errors" OFF)
option(WEIR_TESTS "Build the tests when cmocka is installed" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE WEIR_VERSION="${PROJECT_VERSION}")
# The evaluator is the oracle for every kernel, so its arithmetic must not depend on the compiler.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off -ffunction-sections -fdata-sections
                    $<$<BOOL:${WEIR_WERROR}>:-Werror>)
add_link_options(-Wl,--gc-sections)
if(WEIR_SANITIZE)
  add_compile_options(-fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=${WEIR_SANITIZE})
endif()

# ---- Dependencies ---------------------------------------------------------------------------

find_package(Threads REQUIRED)
find_path(CK_INCLUDE_DIR ck_pr.h REQUIRED)
find_library(CK_LIBRARY ck REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# llvm-config rather than LLVM's CMake package, which would ask for a C++ compiler.
set(llvm_config_names llvm-config-19)
foreach(version RANGE 20 30)
  list(APPEND llvm_config_names llvm-config-${version})
endforeach()
find_program(LLVM_CONFIG NAMES ${llvm_config_names} llvm-config REQUIRED)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()
ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Weir needs LLVM 19 or newer; ${LLVM_CONFIG} is ${llvm_version}. "
                      "Install llvm-19-dev, or set LLVM_CONFIG.")
endif()
ask_llvm(llvm_include_dir --includedir)
ask_llvm(llvm_library --link-shared --libfiles)

# ---- Libraries ------------------------------------------------------------------------------

# One internal archive per folder, which may use only the layers it names.
function(weir_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(layer_${name} STATIC ${sources})
  target_include_directories(layer_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                             ${PROJECT_SOURCE_DIR}/${name}/include)
  target_link_libraries(layer_${name} PUBLIC ${ARGN})
endfunction()

set(runtime_libraries Threads::Threads ${CK_LIBRARY} m)
weir_layer(runtime ${runtime_libraries})
target_include_directories(layer_runtime SYSTEM PUBLIC ${CK_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
weir_layer(ir layer_runtime)
weir_layer(frontend layer_ir)
weir_layer(passes layer_ir)
weir_layer(codegen layer_passes ${llvm_library})
target_include_directories(layer_codegen SYSTEM PRIVATE ${llvm_include_dir})

function(weir_shared_library name output)
  cmake_parse_arguments(arg "" "" "LAYERS;LIBRARIES" ${ARGN})
  add_library(${name} SHARED)
  foreach(layer ${arg_LAYERS})
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:layer_${layer}>)
    target_include_directories(${name} INTERFACE ${PROJECT_SOURCE_DIR}/${layer}/include)
  endforeach()
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  # The default pool's workers outlive a dlclose, so their code must stay mapped.
  target_link_options(${name} PRIVATE -Wl,-z,nodelete)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${output} LINKER_LANGUAGE C
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

weir_shared_library(libweir_rt weir_rt LAYERS runtime LIBRARIES ${runtime_libraries})
weir_shared_library(libweir weir LAYERS runtime ir frontend passes codegen
                    LIBRARIES ${runtime_libraries} ${llvm_library})

# ---- Command line ---------------------------------------------------------------------------

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS tools/weir/*.c)
add_executable(weir ${cli_sources})
find_library(ZIP_LIBRARY zip REQUIRED)
find_library(CJSON_LIBRARY cjson REQUIRED)
target_link_libraries(weir PRIVATE layer_codegen layer_frontend ${ZIP_LIBRARY} ${CJSON_LIBRARY})

# The benchmark's yardstick, which must be fused and optimised in every kind of build.
add_executable(fma_peak tools/bench/fma_peak.c)
target_compile_options(fma_peak PRIVATE -O2 -ffp-contract=fast)

# ---- Tests ----------------------------------------------------------------------------------

find_library(CMOCKA_LIBRARY cmocka)
if(WEIR_TESTS AND CMOCKA_LIBRARY)
  enable_testing()
  add_custom_target(tests)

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
  weir_test_folder(ir testing_runtime layer_ir)
  weir_test_folder(frontend testing_ir layer_frontend)
  weir_test_folder(passes testing_ir layer_passes)
  weir_test_folder(codegen testing_passes layer_codegen)
endif()
