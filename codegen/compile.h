/* The compiler's driver, for the tools and tests that want an executable's bytes. */
#ifndef WEIR_CODEGEN_COMPILE_H
#define WEIR_CODEGEN_COMPILE_H

#include "codegen/target.h"
#include "runtime/base/file.h"

#include <weir/compile.h>

/* Fails unless the graph is whole and can be compiled. */
weir_status compile_check_graph(const weir_graph *graph);

/* weir_compile, which also says whether this thread found the program in the cache. */
weir_status compile_to_program(const weir_graph *graph, const weir_options *options,
                               weir_program **out_program, bool *out_was_cached);

/* The caller closes *out_bytes, or hands it to program_from_bytes. It needs no guard. */
weir_status compile_to_bytes(const weir_graph *graph, const weir_options *options,
                             mapping *out_bytes);

#endif
