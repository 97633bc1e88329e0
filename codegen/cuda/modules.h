/* Turns kernels into the modules of a CUDA variant. */
#ifndef WEIR_CODEGEN_CUDA_MODULES_H
#define WEIR_CODEGEN_CUDA_MODULES_H

#include "codegen/code_options.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/target.h"
#include "ir/kernel.h"
#include "passes/tables.h"

/* Fills the kernels, entries, modules and code: a cubin for each architecture, and PTX for the
 * oldest, which every later GPU can run. If $WEIR_CUDA_DUMP names a folder, each module's source
 * and images are also saved there. */
weir_status generate_modules(tables *t, const nvrtc *compiler, const cuda_target *target,
                             const kir_kernel *kernels, size_t count, const code_options *options);

/* Appends a kernel to a module's text, which may be empty, and returns its symbol. */
const char *module_add_source(buffer *source, const kir_kernel *kernel, uint32_t number);

#endif
