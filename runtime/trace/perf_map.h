/* Names kernels for Linux's perf, if WEIR_PERF=1 asks for that. */
#ifndef WEIR_RUNTIME_TRACE_PERF_MAP_H
#define WEIR_RUNTIME_TRACE_PERF_MAP_H

#include "runtime/loaded.h"

/* For a program whose code is in place. Since the map is only an aid, a failure is ignored. */
void perf_map_add(weir_program *program);

/* In place of mapping_close, for its code. */
void perf_map_close_code(weir_program *program);

#endif
