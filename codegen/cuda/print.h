/* Prints kernel IR as CUDA C. The text holds no name from a model. */
#ifndef WEIR_CODEGEN_CUDA_PRINT_H
#define WEIR_CODEGEN_CUDA_PRINT_H

#include "ir/kernel.h"

/* Appends text that needs only weir_device.cuh, and is both C and C++. */
void cuda_print_kernel(buffer *out, const kir_kernel *kernel, const char *symbol);

#endif
