/* The compiler's driver, for the tools and tests that want an executable's bytes. */
#ifndef WEIR_CODEGEN_COMPILE_H
#define WEIR_CODEGEN_COMPILE_H

#include "codegen/target.h"
#include "runtime/base/file.h"

#include <weir/compile.h>

/* The caller closes *out_bytes, or hands it to program_from_bytes. Neither needs a guard. */
weir_status compile_to_bytes(const weir_graph *graph, const weir_options *options,
                             mapping *out_bytes);

/* The same for `target`, whatever the options name. */
weir_status compile_for_target(const weir_graph *graph, const weir_options *options,
                               const cpu_target *target, mapping *out_bytes);

#endif
