/* Prints a kernel as LLVM IR. */
#ifndef WEIR_CODEGEN_CPU_LLVM_PRINT_H
#define WEIR_CODEGEN_CPU_LLVM_PRINT_H

#include "codegen/target.h"
#include "ir/kernel.h"

#include <llvm-c/Types.h>

/* Adds a format_kernel_function to `module`. Returns false without memory. */
bool llvm_print(LLVMModuleRef module, const cpu_target *target, const kir_kernel *kernel);

/* The CPU whose instructions, to LLVM, are those of the target. */
const char *llvm_cpu_name(const cpu_target *target);

#endif
