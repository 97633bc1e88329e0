/* Every kind of schedule that this machine can run. */
#ifndef WEIR_TESTS_CODEGEN_HOST_TARGETS_H
#define WEIR_TESTS_CODEGEN_HOST_TARGETS_H

#include "codegen/compile.h"

enum { MAX_HOST_TARGETS = MAX_TARGETS };

cpu_target named_target(const char *name);

/* Gives the `index`th instruction set that the host runs, or returns false. */
bool runnable_target(size_t index, cpu_target *out_target);

/* Each instruction set of the host. Without AVX-512, its schedules run on the best set there is,
 * with LLVM splitting the vectors. Under AddressSanitizer, only the widest. Returns how many. */
size_t host_targets(cpu_target *out_targets);

/* Compiles and loads. */
weir_status load_for_target(const weir_graph *graph, const cpu_target *target,
                            weir_program **out_program);

#endif
