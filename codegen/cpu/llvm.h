/* Compiles one kernel with LLVM. Nothing here uses an arena, so any thread may call it. */
#ifndef WEIR_CODEGEN_CPU_LLVM_H
#define WEIR_CODEGEN_CPU_LLVM_H

#include "codegen/target.h"
#include "ir/kernel.h"

/* For one thread at a time. */
typedef struct llvm_compiler llvm_compiler;

typedef enum llvm_format { LLVM_OBJECT, LLVM_ASSEMBLY, LLVM_IR_TEXT } llvm_format;

typedef struct llvm_output {
    char *bytes; /* the caller frees it */
    size_t size;
} llvm_output;

/* LLVM's name for this CPU, valid for ever. */
const char *llvm_host_cpu(void);

weir_status llvm_compiler_new(const cpu_target *target, llvm_compiler **out_compiler);
void llvm_compiler_free(llvm_compiler *compiler);

/* An object is a position-independent ELF file that defines one function. */
weir_status llvm_compile(llvm_compiler *compiler, const kir_kernel *kernel, llvm_format format,
                         llvm_output *out_output);

/* An address within LLVM's code, which tells what library that is in. */
uintptr_t llvm_code_address(void);

#endif
