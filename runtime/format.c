/* Checks an executable's header, chooses a variant and finds its tables. */
#include "runtime/checksums.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/hooks.h"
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

/* ---- Choosing a variant ------------------------------------------------------------------- */

static const format_variant *variants_of(const format_header *header)
{
    return (const format_variant *)(header + 1);
}

static weir_status open_tables(const format_header *header, size_t index, checksums *sums,
                               executable *e)
{
    const format_table *directory =
        (const format_table *)(variants_of(header) + header->variant_count);
    e->variant = &variants_of(header)[index];
    TRY(find_tables(header, directory + index * header->table_count, sums, e));
    return executable_validate(e);
}

static bool is_for_cuda(const format_variant *variant)
{
    return variant->arch == FORMAT_ARCH_CUDA && !(variant->features & ~FORMAT_FEATURE_CALLS);
}

/* Gives a failure in *out_lack, rather than as its result, if the file is sound. */
static weir_status choose_for_gpu(const format_header *header, int device, checksums *sums,
                                  executable *e, weir_status *out_lack)
{
    uint32_t architecture = 0;
    *out_lack = gpu_architecture(device, &architecture);
    for (size_t i = 0; !*out_lack && i < header->variant_count; i++) {
        if (!is_for_cuda(&variants_of(header)[i]))
            continue;
        TRY(open_tables(header, i, sums, e));
        if (!e->rows[FORMAT_KERNELS] || cuda_choose_modules(e, architecture))
            return NULL;
    }
    if (!*out_lack)
        *out_lack = status_new(WEIR_UNSUPPORTED,
                               "%s is an sm_%u, and runs none of the program's targets\n  %s",
                               device_name(device), architecture,
                               architecture < 80 ? "Weir needs sm_80 or later"
                                                 : "compile the model with that among its targets");
    return NULL;
}

/* The driver is not touched unless the file or the caller asks for CUDA. */
static weir_status choose_variant(const format_header *header, int *device, checksums *sums,
                                  executable *e)
{
    bool has_cuda = false, has_cpu = false;
    for (size_t i = 0; i < header->variant_count; i++) {
        has_cuda |= is_for_cuda(&variants_of(header)[i]);
        has_cpu |= variants_of(header)[i].arch == host_arch();
    }
    if (*device >= DEVICE_CUDA || (*device == DEVICE_ANY && has_cuda)) {
        bool has_choice = *device == DEVICE_ANY && has_cpu;
        *device = *device == DEVICE_ANY ? DEVICE_CUDA : *device;
        weir_status lack;
        TRY(choose_for_gpu(header, *device, sums, e, &lack));
        if (!lack || !has_choice)
            return lack;
        weir_status_free(lack);
    }
    *device = DEVICE_CPU;
    size_t index = 0;
    TRY(host_choose_variant(variants_of(header), header->variant_count, &index));
    return open_tables(header, index, sums, e);
}

/* Each part is checked against its checksums before anything in it is believed. `index` counts only
 * if `device` is NULL. */
static weir_status open_variant(const void *bytes, size_t size, size_t index, int *device,
                                executable *e)
{
    const format_header *header = bytes;
    TRY(check_header(header, size));
    checksums sums;
    TRY(checksums_open(bytes, header->body_size, &sums));
    checksums_want(&sums, 0, index_size(header));
    weir_status status = checksums_check(&sums);
    if (!status)
        status = device ? choose_variant(header, device, &sums, e)
                        : open_tables(header, index, &sums, e);
    if (!status)
        status = check_weights(e, &sums);
    checksums_close(&sums);
    return status;
}

weir_status executable_open_variant(const void *bytes, size_t size, size_t index,
                                    executable *out_executable)
{
    return open_variant(bytes, size, index, NULL, out_executable);
}

weir_status executable_open_on(const void *bytes, size_t size, int *device,
                               executable *out_executable)
{
    return open_variant(bytes, size, 0, device, out_executable);
}
