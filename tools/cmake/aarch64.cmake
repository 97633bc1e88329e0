# Cross-builds libweir_rt for AArch64 Linux with Debian's compiler, and runs its tests under QEMU:
#
#     tools/setup aarch64
#     cmake -B build-aarch64 --toolchain tools/cmake/aarch64.cmake

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(WEIR_COMPILER OFF CACHE BOOL "Build libweir and the weir command")

get_filename_component(unpacked ${CMAKE_CURRENT_LIST_DIR}/../../.cache/aarch64 ABSOLUTE)
set(WEIR_AARCH64_ROOT ${unpacked} CACHE PATH "Holds AArch64 builds of the runtime's dependencies")

# The host's copies must not be found: Concurrency Kit's headers differ between architectures.
set(CMAKE_FIND_ROOT_PATH ${WEIR_AARCH64_ROOT} /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E WEIR_TEST_UNDER_QEMU=1)
