/* Compiles the text of a CUDA program for the host. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_HOST_COMPILER_H
#define WEIR_TESTS_CUDA_STAND_IN_HOST_COMPILER_H

/* Gives a handle for dlsym, or NULL once the compiler has said why not. Any thread may call it. */
void *compile_for_host(const char *text);

#endif
