/* Turns the tables and the machine code of each target into the bytes of one executable. */
#ifndef WEIR_CODEGEN_WRITE_H
#define WEIR_CODEGEN_WRITE_H

#include "codegen/cpu/machine_code.h"
#include "codegen/options.h"
#include "passes/tables.h"
#include "runtime/base/file.h"

typedef struct compiled_variant {
    any_target target;
    tables *tables;
    code_image code;     /* of a CPU; a GPU's is in the tables already */
    uint64_t extensions; /* those of a CPU that its code uses */
} compiled_variant;

/* Completes the tables, computes the constants and seals the result, which does not depend on the
 * number of threads. The caller closes *out_bytes. */
weir_status write_executable(arena *a, const weir_graph *source, const compiled_variant *variants,
                             size_t count, const weir_options *options, mapping *out_bytes);

#endif
