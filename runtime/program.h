/* What the compiler and the tools need of the loader. */
#ifndef WEIR_RUNTIME_PROGRAM_H
#define WEIR_RUNTIME_PROGRAM_H

#include "runtime/base/file.h"
#include "runtime/format.h"

/* Whether the bytes start as an executable does. */
bool format_has_magic(const void *bytes, size_t size);

/* The size of a body and its checksums. */
uint64_t format_sealed_size(uint64_t body_size);

/* Writes the checksums after a body that is complete. */
void format_seal(void *bytes);

format_arch host_arch(void);

/* The FORMAT_FEATURE_ bits that this CPU and operating system can run. */
uint64_t host_features(void);

/* Likewise the bits for single instructions, which few programs use and that one leaves out. */
uint64_t host_extensions(void);

/* Finds the first that this machine runs, or says what each one needs. */
weir_status host_choose_variant(const format_variant *variants, size_t count, size_t *out_index);

/* The CPUs that the affinity mask and the cgroup quota allow; at least 1. */
int host_thread_count(void);

/* The function that kernels may import under `name`, or NULL. */
void (*runtime_import(const char *name))(void);

/* Validates and loads an executable. Takes over `bytes`, even on failure. */
weir_status program_from_bytes(mapping bytes, weir_program **out_program);
weir_status program_from_bytes_on(mapping bytes, int device, weir_program **out_program);

#endif
