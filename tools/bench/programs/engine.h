/* One model in one engine. A benchmark is a driver, linked with with_weir.c or with_onnxruntime.c.
 */
#ifndef WEIR_TOOLS_BENCH_PROGRAMS_ENGINE_H
#define WEIR_TOOLS_BENCH_PROGRAMS_ENGINE_H

#include <stdbool.h>

/* Loads the model, and reads its inputs from standard input. */
void engine_load(const char *path, int thread_count);

/* From any thread. The outputs go to standard output if it `writes`. */
void engine_run(bool writes);

#endif
