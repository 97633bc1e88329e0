# The stand-ins for NVRTC and the CUDA driver, and the tests that use them. Nothing is installed.

set(stand_in ${PROJECT_SOURCE_DIR}/tests/cuda/stand_in)
file(GLOB driver_sources CONFIGURE_DEPENDS ${stand_in}/*.c)
list(REMOVE_ITEM driver_sources ${stand_in}/nvrtc.c)
add_library(stand_in_driver MODULE EXCLUDE_FROM_ALL ${driver_sources})
add_library(stand_in_nvrtc MODULE EXCLUDE_FROM_ALL ${stand_in}/nvrtc.c)
foreach(target stand_in_driver stand_in_nvrtc)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}
                             ${PROJECT_SOURCE_DIR}/runtime/include)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests)
endforeach()
target_link_libraries(stand_in_driver PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
add_custom_target(stand_ins)
add_dependencies(stand_ins stand_in_driver stand_in_nvrtc)

# Modules that were compiled another way are not taken from the cache.
set(recipe "${CMAKE_C_COMPILER} ${CMAKE_C_COMPILER_VERSION} ${WEIR_SANITIZE}")
foreach(name weir_device.cuh gpu.h host_compiler.c)
  file(MD5 ${stand_in}/${name} digest)
  string(APPEND recipe ${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${stand_in}/${name})
endforeach()
string(MD5 recipe "${recipe}")
string(SUBSTRING ${recipe} 0 15 recipe)
set(compiler_definitions STAND_IN_COMPILER="${CMAKE_C_COMPILER}" STAND_IN_HEADERS="${stand_in}"
    STAND_IN_CACHE="${PROJECT_BINARY_DIR}/tests/stand_in_cache" STAND_IN_RECIPE=0x${recipe})
set_source_files_properties(${stand_in}/host_compiler.c PROPERTIES
                            COMPILE_DEFINITIONS "${compiler_definitions}")

# All kernels run on one thread, whose fibers ThreadSanitizer could not follow.
set_source_files_properties(${stand_in}/fiber.c ${stand_in}/grid.c ${stand_in}/warp.c PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-sanitize=thread")

weir_test_folder(cuda testing_model testing_codegen layer_codegen llvm_shared)
target_compile_definitions(testing_cuda PRIVATE STAND_IN_DRIVER="$<TARGET_FILE:stand_in_driver>"
                           STAND_IN_NVRTC="$<TARGET_FILE:stand_in_nvrtc>")
add_dependencies(testing_cuda stand_ins)

add_executable(gpu_kernels EXCLUDE_FROM_ALL tools/bench/gpu_kernels.c)
target_link_libraries(gpu_kernels PRIVATE layer_codegen llvm_shared ${CMAKE_DL_LIBS})
