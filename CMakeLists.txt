cmake_minimum_required(VERSION 3.22)
project(Weir VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(WEIR_WERROR "Treat warnings as errors" OFF)
option(WEIR_TESTS "Build the tests when cmocka is installed" ON)
option(WEIR_COMPILER "Build libweir and the weir command; without them LLVM is not needed" ON)
set(is_for_users ON)
if(WEIR_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
  set(is_for_users OFF)
endif()
option(WEIR_STATIC_LLVM "Link LLVM into libweir and the weir command" ${is_for_users})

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
# The disk cache tells builds of the compiler apart by their ids.
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,--build-id)
if(WEIR_SANITIZE)
  add_compile_options(-fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all
                      $<$<NOT:$<CONFIG:Debug>>:-g>)
  add_link_options(-fsanitize=${WEIR_SANITIZE})
endif()

# ---- Dependencies ---------------------------------------------------------------------------

find_package(Threads REQUIRED)
find_path(CK_INCLUDE_DIR ck_pr.h REQUIRED)
find_library(CK_ARCHIVE libck.a REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# ---- Libraries ------------------------------------------------------------------------------

# One internal archive per folder, which may use only the layers it names.
function(weir_layer folder)
  get_filename_component(name ${folder} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(layer_${name} STATIC ${sources})
  target_include_directories(layer_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                             ${PROJECT_SOURCE_DIR}/${folder}/include)
  target_link_libraries(layer_${name} PUBLIC ${ARGN})
endfunction()

set(runtime_libraries Threads::Threads ${CK_ARCHIVE} m)
weir_layer(runtime ${runtime_libraries})
target_include_directories(layer_runtime SYSTEM PUBLIC ${CK_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR}
                           ${DLPACK_INCLUDE_DIR})
# What waits on a disk or a GPU, or runs once for a program, is built for size.
file(GLOB cold_sources CONFIGURE_DEPENDS runtime/cuda/*.c runtime/checkpoint/*.c runtime/files/*.c
     runtime/trace/p*.c runtime/trace/save.c)
foreach(name base/buffer base/file base/parallel base/quote base/status checksums cpu devices format
             host operators/registry pool/pool pool/watcher program shared_memory validate)
  list(APPEND cold_sources runtime/${name}.c)
endforeach()
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
if(WEIR_COMPILER)
  include(tools/cmake/llvm.cmake)
  weir_layer(ir layer_runtime)
  find_library(JSON_ARCHIVE libjson-c.a REQUIRED) # so that libweir needs nothing more to load
  weir_layer(frontend layer_ir ${JSON_ARCHIVE})
  weir_layer(passes layer_ir)
  weir_layer(codegen layer_passes) # whoever links it adds llvm_shared or llvm_embedded
  target_include_directories(layer_codegen SYSTEM PRIVATE ${llvm_include_dir})
  include(tools/cmake/device_header.cmake)
  weir_layer(tools/model layer_codegen layer_frontend)
  weir_layer(tools/train layer_model)
  weir_layer(tools/inspect layer_model)
  include(tools/cmake/report_page.cmake)
endif()
include(tools/cmake/libraries.cmake)
if(WEIR_COMPILER)
  target_link_libraries(libweir PRIVATE ${JSON_ARCHIVE})
endif()

# ---- Command line ---------------------------------------------------------------------------

if(WEIR_COMPILER)
  file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS tools/weir/*.c)
  add_executable(weir ${cli_sources})
  find_library(ZIP_LIBRARY zip REQUIRED)
  target_link_libraries(weir PRIVATE layer_inspect llvm_embedded ${ZIP_LIBRARY})

  add_executable(fma_peak tools/bench/fma_peak.c tools/inspect/report/fma_trial.c)
  target_include_directories(fma_peak PRIVATE ${PROJECT_SOURCE_DIR})

  add_executable(call_overhead tools/bench/call_overhead.c)
  target_link_libraries(call_overhead PRIVATE layer_runtime)
  if(NOT WEIR_SANITIZE) # which cannot follow its fibers
    include(tools/cmake/replay.cmake)
  endif()

  # The example sees only the public headers and the shared library, as a user's program does.
  add_executable(c_api tools/examples/c_api.c)
  target_link_libraries(c_api PRIVATE libweir Threads::Threads m)
  add_executable(fine_tune tools/examples/fine_tune.c)
  target_link_libraries(fine_tune PRIVATE libweir_rt)

  add_subdirectory(tools/python python)
endif()

add_executable(serve tools/examples/serve.c) # which a cross build makes too
target_link_libraries(serve PRIVATE libweir_rt Threads::Threads)

# ---- Installing and testing -----------------------------------------------------------------

include(tools/cmake/install.cmake)
find_library(CMOCKA_LIBRARY cmocka)
if(WEIR_TESTS AND CMOCKA_LIBRARY)
  enable_testing()
  include(tools/cmake/tests.cmake)
endif()
