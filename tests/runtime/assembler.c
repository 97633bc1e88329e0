/* Appends rows to tables, and lays the tables out behind a header. */
#include "tests/runtime/assembler.h"

#include "runtime/base/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROWS(a, table, type) ((type *)(a)->tables[table].bytes)
#define ROW_COUNT(a, table, type) ((uint32_t)((a)->tables[table].size / sizeof(type)))

static size_t room_for(size_t size)
{
    size_t room = 64;
    while (room < size)
        room *= 2;
    return room;
}

/* Appends zeros if `bytes` is NULL. Returns the old size. */
static size_t append(asm_bytes *to, const void *bytes, size_t size)
{
    size_t start = to->size;
    to->size += size;
    char *grown = to->bytes;
    if (!grown || to->size > room_for(start))
        grown = realloc(to->bytes, room_for(to->size));
    if (!grown)
        abort();
    to->bytes = grown;
    if (bytes)
        memcpy(grown + start, bytes, size);
    else
        memset(grown + start, 0, size);
    return start;
}

static size_t append_aligned(asm_bytes *to, const void *bytes, size_t size)
{
    append(to, NULL, align_up(to->size, FORMAT_ALIGNMENT) - to->size);
    return append(to, bytes, size);
}

uint32_t asm_add(assembly *a, format_table_id table, const void *row, size_t size)
{
    return (uint32_t)(append(&a->tables[table], row, size) / size);
}

uint32_t asm_string(assembly *a, const char *text)
{
    text = text ? text : "";
    return (uint32_t)append(&a->tables[FORMAT_STRINGS], text, strlen(text) + 1);
}

uint32_t asm_register(assembly *a, int64_t first_value)
{
    return ASM_ADD(a, FORMAT_REGISTERS, int64_t, first_value);
}

uint32_t asm_compute(assembly *a, format_opcode opcode, uint32_t x, uint32_t y)
{
    uint32_t result = asm_register(a, 0);
    ASM_ADD(a, FORMAT_INSTRUCTIONS, format_instruction, opcode, result, x, y, 0);
    return result;
}

static format_range add_list(assembly *a, asm_list list)
{
    size_t start = append(&a->tables[FORMAT_INDICES], list.items, list.count * sizeof(uint32_t));
    return (format_range){(uint32_t)(start / sizeof(uint32_t)), list.count};
}

/* ---- Buffers ------------------------------------------------------------------------------ */

static uint32_t add_buffer(assembly *a, format_buffer_kind kind, uint64_t place, uint32_t bytes)
{
    return ASM_ADD(a, FORMAT_BUFFERS, format_buffer, place, kind, bytes);
}

static uint32_t bytes_of(assembly *a, uint32_t element_count)
{
    return asm_compute(a, FORMAT_MUL, element_count, asm_register(a, sizeof(int64_t)));
}

static uint32_t add_port(assembly *a, format_buffer_kind kind, const char *name, uint32_t rank,
                         const asm_dim *dims, uint32_t bytes)
{
    format_range range = {ROW_COUNT(a, FORMAT_DIMS, format_dim), rank};
    for (uint32_t axis = 0; axis < rank; axis++) {
        char number[24];
        snprintf(number, sizeof number, "%ld", ROWS(a, FORMAT_REGISTERS, int64_t)[dims[axis].size]);
        ASM_ADD(a, FORMAT_DIMS, format_dim, dims[axis].size, !dims[axis].name,
                asm_string(a, dims[axis].name ? dims[axis].name : number));
    }
    format_table_id table = kind == FORMAT_BUFFER_INPUT ? FORMAT_INPUTS : FORMAT_OUTPUTS;
    uint32_t buffer = add_buffer(a, kind, ROW_COUNT(a, table, format_port), bytes);
    ASM_ADD(a, table, format_port, asm_string(a, name), WEIR_I64, range, buffer);
    return buffer;
}

uint32_t asm_input(assembly *a, const char *name, uint32_t rank, const asm_dim *dims)
{
    return add_port(a, FORMAT_BUFFER_INPUT, name, rank, dims, asm_register(a, 0));
}

uint32_t asm_output(assembly *a, const char *name, asm_dim length)
{
    return add_port(a, FORMAT_BUFFER_OUTPUT, name, 1, &length, bytes_of(a, length.size));
}

uint32_t asm_constant(assembly *a, const void *bytes, size_t size)
{
    size_t place = append_aligned(&a->tables[FORMAT_CONSTANTS], bytes, size);
    return add_buffer(a, FORMAT_BUFFER_CONSTANT, place, asm_register(a, (int64_t)size));
}

uint32_t asm_moved(assembly *a)
{
    return add_buffer(a, FORMAT_BUFFER_OWNED, 0, FORMAT_NONE);
}

uint32_t asm_owned(assembly *a, uint32_t element_count)
{
    return add_buffer(a, FORMAT_BUFFER_OWNED, 0, bytes_of(a, element_count));
}

uint32_t asm_arena(assembly *a, uint32_t element_count)
{
    uint32_t offset = a->open_plan.arena_bytes;
    uint32_t roomy = asm_compute(a, FORMAT_MUL, element_count, asm_register(a, FORMAT_ALIGNMENT));
    a->open_plan.arena_bytes = asm_compute(a, FORMAT_ADD, offset, roomy);
    return add_buffer(a, FORMAT_BUFFER_ARENA, offset, bytes_of(a, element_count));
}

/* ---- Plans -------------------------------------------------------------------------------- */

void asm_begin_plan(assembly *a)
{
    a->open_plan = (format_plan){
        .instructions.first = ROW_COUNT(a, FORMAT_INSTRUCTIONS, format_instruction),
        .checks.first = ROW_COUNT(a, FORMAT_CHECKS, format_check),
        .buffers.first = ROW_COUNT(a, FORMAT_BUFFERS, format_buffer),
        .steps.first = ROW_COUNT(a, FORMAT_STEPS, format_step),
        .arena_bytes = asm_register(a, 0),
    };
}

void asm_end_plan(assembly *a, uint32_t next)
{
    format_plan *p = &a->open_plan;
    p->instructions.count =
        ROW_COUNT(a, FORMAT_INSTRUCTIONS, format_instruction) - p->instructions.first;
    p->checks.count = ROW_COUNT(a, FORMAT_CHECKS, format_check) - p->checks.first;
    p->buffers.count = ROW_COUNT(a, FORMAT_BUFFERS, format_buffer) - p->buffers.first;
    p->steps.count = ROW_COUNT(a, FORMAT_STEPS, format_step) - p->steps.first;
    p->next = next;
    asm_add(a, FORMAT_PLANS, p, sizeof *p);
}

uint32_t asm_step(assembly *a, format_step_kind kind, uint32_t row, const char *origin)
{
    return ASM_ADD(a, FORMAT_STEPS, format_step, kind, row, .origin = asm_string(a, origin));
}

static uint32_t add_kernel(assembly *a, format_kernel_function *function)
{
#ifdef __x86_64__
    uint8_t stub[16] = {0xff, 0x25, 2}; /* jmp *2(%rip) */
#else
    uint8_t stub[16] = {0x50, 0, 0, 0x58, 0, 2, 0x1f, 0xd6}; /* ldr x16, .+8; br x16 */
#endif
    memcpy(stub + 8, (const void *)&function, sizeof function);
    size_t offset = append(&a->tables[FORMAT_CODE], stub, sizeof stub);
    return ASM_ADD(a, FORMAT_KERNELS, format_kernel, (uint32_t)offset, sizeof stub,
                   asm_string(a, "stub"));
}

uint32_t asm_launch(assembly *a, asm_launch_spec spec)
{
    format_launch launch = {.kernel = add_kernel(a, spec.kernel), .tile_count = spec.tile_count};
    launch.buffers = add_list(a, spec.buffers);
    launch.dims = add_list(a, spec.dims);
    launch.faults = add_list(a, LIST(asm_string(a, spec.origin)));
    launch.scratch_bytes = asm_register(a, spec.scratch_bytes);
    launch.flops = asm_register(a, spec.flops);
    launch.bytes = asm_register(a, spec.bytes);
    uint32_t row = asm_add(a, FORMAT_LAUNCHES, &launch, sizeof launch);
    return asm_step(a, FORMAT_STEP_LAUNCH, row, spec.origin);
}

void asm_edge(assembly *a, uint32_t from, uint32_t to)
{
    append(&a->edges, (uint32_t[]){from, to}, 2 * sizeof(uint32_t));
    ROWS(a, FORMAT_STEPS, format_step)[from].successors.count++;
    ROWS(a, FORMAT_STEPS, format_step)[to].predecessor_count++;
}

format_range asm_moves(assembly *a, size_t count, const format_move *moves)
{
    size_t start = append(&a->tables[FORMAT_MOVES], moves, count * sizeof *moves);
    return (format_range){(uint32_t)(start / sizeof *moves), (uint32_t)count};
}

static void list_successors(assembly *a)
{
    format_step *steps = ROWS(a, FORMAT_STEPS, format_step);
    for (uint32_t i = 0; i < ROW_COUNT(a, FORMAT_STEPS, format_step); i++) {
        steps[i].successors = add_list(a, (asm_list){NULL, steps[i].successors.count});
        steps[i].successors.count = 0;
    }
    const uint32_t *ends = (uint32_t *)a->edges.bytes;
    for (size_t i = 0; i < a->edges.size / sizeof *ends; i += 2) {
        format_range *successors = &steps[ends[i]].successors;
        ROWS(a, FORMAT_INDICES, uint32_t)[successors->first + successors->count++] = ends[i + 1];
    }
    free(a->edges.bytes);
}

void asm_seal(asm_bytes executable)
{
    /* From the size, since a test may have damaged the header. */
    size_t blocks = (executable.size + FORMAT_BLOCK + 7) / (FORMAT_BLOCK + 8);
    size_t body_size = executable.size - 8 * blocks;
    for (size_t i = 0; i < blocks; i++) {
        size_t start = i * FORMAT_BLOCK, rest = body_size - start;
        uint64_t sum =
            XXH3_64bits(executable.bytes + start, rest < FORMAT_BLOCK ? rest : FORMAT_BLOCK);
        memcpy(executable.bytes + body_size + 8 * i, &sum, sizeof sum);
    }
}

asm_bytes asm_finish(assembly *a)
{
    list_successors(a);
    asm_index index = {
        .header = {.version = 1, .variant_count = 1, .table_count = COUNT_OF(index.tables)},
        .variant = {.arch = ASM_ARCH, .name = "assembled"},
    };
    memcpy(index.header.magic, FORMAT_MAGIC, sizeof index.header.magic);
    asm_bytes executable = {0};
    append(&executable, NULL, sizeof index);
    for (int id = 0; id < FORMAT_TABLE_COUNT; id++) {
        asm_bytes table = a->tables[id];
        index.tables[id] =
            (format_table){append_aligned(&executable, table.bytes, table.size), table.size};
        free(table.bytes);
    }
    index.header.body_size = append_aligned(&executable, NULL, 0);
    memcpy(executable.bytes, &index, sizeof index);
    append(&executable, NULL, 8 * ((executable.size + FORMAT_BLOCK - 1) / FORMAT_BLOCK));
    asm_seal(executable);
    return executable;
}
