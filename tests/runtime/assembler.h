/* Assembles executables by hand, with kernels that jump to C functions. It uses nothing of the
 * library, so it also checks the format against a second writer. */
#ifndef WEIR_TESTS_RUNTIME_ASSEMBLER_H
#define WEIR_TESTS_RUNTIME_ASSEMBLER_H

#include "runtime/base/base.h"
#include "runtime/format.h"

#include <weir/runtime.h>

typedef struct {
    char *bytes;
    size_t size;
} asm_bytes;

#ifdef __x86_64__
#define ASM_ARCH FORMAT_ARCH_X86_64
#else
#define ASM_ARCH FORMAT_ARCH_AARCH64
#endif

/* How an executable with one variant starts. */
typedef struct {
    format_header header;
    format_variant variant;
    format_table tables[FORMAT_TABLE_COUNT];
} asm_index;

/* Zeroed means empty. */
typedef struct assembly {
    asm_bytes tables[FORMAT_TABLE_COUNT];
    asm_bytes edges;
    format_plan open_plan;
} assembly;

typedef struct {
    const uint32_t *items;
    uint32_t count;
} asm_list;

#define LIST(...) ((asm_list){(uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__}))})
#define NO_LIST ((asm_list){0})

/* Each of these returns the row that it added. */
uint32_t asm_add(assembly *a, format_table_id table, const void *row, size_t size);
#define ASM_ADD(a, table, type, ...) asm_add(a, table, &(type){__VA_ARGS__}, sizeof(type))
uint32_t asm_string(assembly *a, const char *text);
uint32_t asm_register(assembly *a, int64_t first_value);

/* Adds an instruction, and returns the register of its result. */
uint32_t asm_compute(assembly *a, format_opcode opcode, uint32_t x, uint32_t y);

/* An axis has a fixed size unless it has a name. */
typedef struct {
    uint32_t size; /* register */
    const char *name;
} asm_dim;

/* These return a buffer. Ports hold i64. Call the last three inside a plan, and not the others. */
uint32_t asm_input(assembly *a, const char *name, uint32_t rank, const asm_dim *dims);
uint32_t asm_constant(assembly *a, const void *bytes, size_t size);
uint32_t asm_moved(assembly *a);
uint32_t asm_output(assembly *a, const char *name, asm_dim length);
uint32_t asm_arena(assembly *a, uint32_t element_count);
uint32_t asm_owned(assembly *a, uint32_t element_count);

/* Plans are numbered by their caller, and written one after another, in order. */
void asm_begin_plan(assembly *a);
void asm_end_plan(assembly *a, uint32_t next);

typedef struct {
    format_kernel_function *kernel;
    asm_list buffers, dims;
    uint32_t tile_count; /* register */
    int64_t flops, scratch_bytes;
    const char *origin; /* of the step, and of its one fault */
    int64_t bytes;      /* unless it is set, the run is never brief */
} asm_launch_spec;

/* These return a step. */
uint32_t asm_step(assembly *a, format_step_kind kind, uint32_t row, const char *origin);
uint32_t asm_launch(assembly *a, asm_launch_spec spec);
#define ASM_LAUNCH(a, ...) asm_launch(a, (asm_launch_spec){.kernel = __VA_ARGS__})

void asm_edge(assembly *a, uint32_t from, uint32_t to);

format_range asm_moves(assembly *a, size_t count, const format_move *moves);
#define ASM_MOVES(a, ...) \
    asm_moves(a, COUNT_OF(((format_move[]){__VA_ARGS__})), (format_move[]){__VA_ARGS__})

/* Consumes the assembly. The caller frees the bytes. */
asm_bytes asm_finish(assembly *a);

/* Sets the checksums. */
void asm_seal(asm_bytes executable);

#endif
