/* Checks that no way of sharing a kernel's tiles among threads can change a result. */
#ifndef WEIR_TESTS_CODEGEN_TILE_RANGES_H
#define WEIR_TESTS_CODEGEN_TILE_RANGES_H

#include <weir/runtime.h>

/* Runs a program for the CPU again, with each launch cut into seeded ranges that start on spoilt
 * scratch, and compares every bit with the `outputs` of its last run. */
weir_status check_tile_ranges(weir_program *program, weir_tensor *const *inputs,
                              weir_tensor *const *outputs);

#endif
