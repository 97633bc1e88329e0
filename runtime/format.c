/* Checks an executable's header, chooses a variant and finds its tables. */
#include "runtime/checksums.h"
#include "runtime/executable.h"
#include "runtime/program.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    size_t row_bytes;
} tables[FORMAT_TABLE_COUNT] = {
    [FORMAT_STRINGS] = {"strings", 1},
    [FORMAT_INDICES] = {"indices", sizeof(uint32_t)},
    [FORMAT_REGISTERS] = {"registers", sizeof(int64_t)},
    [FORMAT_INSTRUCTIONS] = {"instructions", sizeof(format_instruction)},
    [FORMAT_CHECKS] = {"checks", sizeof(format_check)},
    [FORMAT_DIMS] = {"dims", sizeof(format_dim)},
    [FORMAT_INPUTS] = {"inputs", sizeof(format_port)},
    [FORMAT_OUTPUTS] = {"outputs", sizeof(format_port)},
    [FORMAT_BUFFERS] = {"buffers", sizeof(format_buffer)},
    [FORMAT_PLANS] = {"plans", sizeof(format_plan)},
    [FORMAT_STEPS] = {"steps", sizeof(format_step)},
    [FORMAT_LAUNCHES] = {"launches", sizeof(format_launch)},
    [FORMAT_BINDS] = {"binds", sizeof(format_bind)},
    [FORMAT_BRANCHES] = {"branches", sizeof(format_branch)},
    [FORMAT_LOOPS] = {"loops", sizeof(format_loop)},
    [FORMAT_MOVES] = {"moves", sizeof(format_move)},
    [FORMAT_KERNELS] = {"kernels", sizeof(format_kernel)},
    [FORMAT_IMPORTS] = {"imports", sizeof(format_import)},
    [FORMAT_CODE] = {"code", 1},
    [FORMAT_CONSTANTS] = {"constants", 1},
    [FORMAT_CALLS] = {"calls", sizeof(format_call)},
    [FORMAT_OPERANDS] = {"operands", sizeof(format_operand)},
    [FORMAT_ATTRIBUTES] = {"attributes", sizeof(format_attribute)},
    [FORMAT_LITERALS] = {"literals", sizeof(int64_t)},
    [FORMAT_MODULES] = {"modules", sizeof(format_module)},
    [FORMAT_ENTRIES] = {"entries", sizeof(format_entry)},
};

const char *format_table_name(format_table_id table)
{
    return tables[table].name;
}

bool format_has_magic(const void *bytes, size_t size)
{
    return size >= sizeof FORMAT_MAGIC - 1 &&
           memcmp(bytes, FORMAT_MAGIC, sizeof FORMAT_MAGIC - 1) == 0;
}

/* Where the variants' tables may start. */
static uint64_t index_size(const format_header *header)
{
    return sizeof *header + header->variant_count * (sizeof(format_variant) +
                                                     header->table_count * sizeof(format_table));
}

static weir_status check_header(const format_header *header, size_t size)
{
    if (!format_has_magic(header, size))
        return status_new(WEIR_BAD_FILE, "not a Weir executable: %s",
                          size ? "it does not start as one" : "it is empty");
    /* A newer version may change anything after its number, even the size of the header. */
    if (size >= offsetof(format_header, variant_count) && header->version > FORMAT_VERSION)
        return status_new(WEIR_UNSUPPORTED,
                          "the executable has format version %" PRIu32 ", but Weir %s reads only "
                          "up to %d; use a newer Weir, or compile the model again",
                          header->version, weir_version(), FORMAT_VERSION);
    if (size < sizeof *header)
        return status_new(WEIR_BAD_FILE, "the executable is truncated: it ends within its header");
    if (header->version == 0 || header->variant_count == 0 || header->body_size > INT64_MAX ||
        header->body_size % FORMAT_ALIGNMENT != 0 || header->body_size < index_size(header))
        return status_new(WEIR_BAD_FILE, "the executable is damaged: its header is impossible");

    uint64_t expected = format_sealed_size(header->body_size);
    if (size < expected)
        return status_new(WEIR_BAD_FILE,
                          "the executable is truncated: it has %zu of its %" PRIu64 " bytes", size,
                          expected);
    if (size > expected)
        return status_new(WEIR_BAD_FILE,
                          "the executable is damaged: it has %zu bytes, but should have %" PRIu64,
                          size, expected);
    return NULL;
}

static bool table_fits(const format_header *header, format_table_id id, format_table table)
{
    return table.offset % FORMAT_ALIGNMENT == 0 && table.offset <= header->body_size &&
           table.size <= header->body_size - table.offset &&
           table.size % tables[id].row_bytes == 0 &&
           (table.size == 0 || table.offset >= index_size(header)) &&
           (id == FORMAT_CONSTANTS || table.size / tables[id].row_bytes < FORMAT_NONE);
}

static weir_status find_tables(const format_header *header, const format_table *directory,
                               checksums *sums, executable *e)
{
    const void *starts[FORMAT_TABLE_COUNT];
    for (format_table_id id = 0; id < FORMAT_TABLE_COUNT; id++) {
        format_table table = id < header->table_count ? directory[id] : (format_table){0};
        if (!table_fits(header, id, table))
            return status_new(WEIR_BAD_FILE,
                              "the executable is damaged: its table of %s is out of place",
                              tables[id].name);
        if (id != FORMAT_CONSTANTS)
            checksums_want(sums, table.offset, table.size);
        starts[id] = (const char *)header + table.offset;
        e->rows[id] = table.size / tables[id].row_bytes;
    }
    e->strings = starts[FORMAT_STRINGS];
    e->indices = starts[FORMAT_INDICES];
    e->registers = starts[FORMAT_REGISTERS];
    e->instructions = starts[FORMAT_INSTRUCTIONS];
    e->checks = starts[FORMAT_CHECKS];
    e->dims = starts[FORMAT_DIMS];
    e->inputs = starts[FORMAT_INPUTS];
    e->outputs = starts[FORMAT_OUTPUTS];
    e->buffers = starts[FORMAT_BUFFERS];
    e->plans = starts[FORMAT_PLANS];
    e->steps = starts[FORMAT_STEPS];
    e->launches = starts[FORMAT_LAUNCHES];
    e->binds = starts[FORMAT_BINDS];
    e->branches = starts[FORMAT_BRANCHES];
    e->loops = starts[FORMAT_LOOPS];
    e->moves = starts[FORMAT_MOVES];
    e->kernels = starts[FORMAT_KERNELS];
    e->imports = starts[FORMAT_IMPORTS];
    e->code = starts[FORMAT_CODE];
    e->constants = starts[FORMAT_CONSTANTS];
    e->calls = starts[FORMAT_CALLS];
    e->operands = starts[FORMAT_OPERANDS];
    e->attributes = starts[FORMAT_ATTRIBUTES];
    e->literals = starts[FORMAT_LITERALS];
    e->modules = starts[FORMAT_MODULES];
    e->entries = starts[FORMAT_ENTRIES];
    return checksums_check(sums);
}

/* The constants also hold the weights of other variants, which stay unread. */
static weir_status check_weights(const executable *e, checksums *sums)
{
    uint64_t start = (uint64_t)((const char *)e->constants - sums->bytes);
    for (size_t row = 0; row < e->rows[FORMAT_BUFFERS]; row++) {
        const format_buffer *b = &e->buffers[row];
        if (b->kind == FORMAT_BUFFER_CONSTANT)
            checksums_want(sums, start + b->place, (uint64_t)e->registers[b->bytes]);
    }
    return checksums_check(sums);
}

#define BEST_VARIANT SIZE_MAX

/* Each part is checked against its checksums before anything in it is believed. */
static weir_status open_variant(const format_header *header, size_t chosen, checksums *sums,
                                executable *e)
{
    checksums_want(sums, 0, index_size(header));
    TRY(checksums_check(sums));
    const format_variant *variants = (const format_variant *)(header + 1);
    const format_table *directory = (const format_table *)(variants + header->variant_count);
    if (chosen == BEST_VARIANT)
        TRY(host_choose_variant(variants, header->variant_count, &chosen));
    e->variant = &variants[chosen];
    TRY(find_tables(header, directory + chosen * header->table_count, sums, e));
    TRY(executable_validate(e));
    return check_weights(e, sums);
}

weir_status executable_open_variant(const void *bytes, size_t size, size_t index,
                                    executable *out_executable)
{
    const format_header *header = bytes;
    TRY(check_header(header, size));
    checksums sums;
    TRY(checksums_open(bytes, header->body_size, &sums));
    weir_status status = open_variant(header, index, &sums, out_executable);
    checksums_close(&sums);
    return status;
}

weir_status executable_open(const void *bytes, size_t size, executable *out_executable)
{
    return executable_open_variant(bytes, size, BEST_VARIANT, out_executable);
}
