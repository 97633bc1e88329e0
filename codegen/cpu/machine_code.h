/* Turns kernels into one linked image of machine code. */
#ifndef WEIR_CODEGEN_CPU_MACHINE_CODE_H
#define WEIR_CODEGEN_CPU_MACHINE_CODE_H

#include "codegen/code_options.h"
#include "codegen/target.h"
#include "ir/kernel.h"

typedef struct code_kernel {
    const char *name;
    uint32_t offset, size;
} code_kernel;

typedef struct code_import {
    const char *name;
    uint32_t offset; /* of the 8 bytes that take the function's address */
} code_import;

/* Runs at any address that is a multiple of 64, and is never written once imports are set. */
typedef struct code_image {
    buffer bytes;
    VEC(code_kernel) kernels; /* in the order given */
    VEC(code_import) imports;
} code_image;

/* The image lives in `a`. */
weir_status generate_machine_code(arena *a, const cpu_target *target, const kir_kernel *kernels,
                                  size_t count, const code_options *options, code_image *out_image);

/* Appends the kernel's machine code as text. */
weir_status print_assembly(buffer *out, const cpu_target *target, const kir_kernel *kernel);

/* Likewise what LLVM's passes hand to its code generator. */
weir_status print_llvm_ir(buffer *out, const cpu_target *target, const kir_kernel *kernel);

#endif
