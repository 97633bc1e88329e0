/* Turns the tables and the machine code into the bytes of an executable. */
#ifndef WEIR_CODEGEN_WRITE_H
#define WEIR_CODEGEN_WRITE_H

#include "codegen/cpu/machine_code.h"
#include "codegen/options.h"
#include "passes/tables.h"
#include "runtime/base/file.h"

/* Adds the code to `t`, computes the constants and seals the result, which does not depend on the
 * number of threads. The caller closes *out_bytes. */
weir_status write_executable(tables *t, const code_image *code, const cpu_target *target,
                             const weir_options *options, mapping *out_bytes);

#endif
