/* Checks an executable's header and finds its tables. */
#include "runtime/base/hash.h"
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

static uint64_t checksum(const void *bytes, size_t size)
{
    size_t start = offsetof(format_header, checksum) + sizeof(uint64_t);
    return XXH3_64bits((const char *)bytes + start, size - start);
}

void format_seal(void *bytes, size_t size)
{
    uint64_t sum = checksum(bytes, size);
    memcpy((char *)bytes + offsetof(format_header, checksum), &sum, sizeof sum);
}

static weir_status check_integrity(const format_header *header, size_t size)
{
    if (!format_has_magic(header, size))
        return status_new(WEIR_BAD_FILE, "not a Weir executable: %s",
                          size ? "it does not start as one" : "it is empty");
    /* A newer version may change anything after its number, even the size of the header. */
    if (size >= offsetof(format_header, arch) && header->version > FORMAT_VERSION)
        return status_new(WEIR_UNSUPPORTED,
                          "the executable has format version %" PRIu32 ", but Weir %s reads only "
                          "up to %d; use a newer Weir, or compile the model again",
                          header->version, weir_version(), FORMAT_VERSION);
    if (size < sizeof *header)
        return status_new(WEIR_BAD_FILE, "the executable is truncated: it ends within its header");
    if (size < header->size)
        return status_new(WEIR_BAD_FILE,
                          "the executable is truncated: it has %zu of its %" PRIu64 " bytes", size,
                          header->size);
    if (size > header->size)
        return status_new(WEIR_BAD_FILE,
                          "the executable is damaged: it has %zu bytes, but should have %" PRIu64,
                          size, header->size);
    if (header->version == 0)
        return status_new(WEIR_BAD_FILE, "the executable is damaged: its format version is 0");
    if (header->checksum != checksum(header, size))
        return status_new(WEIR_BAD_FILE, "the executable is damaged: its checksum does not match");
    return NULL;
}

static weir_status check_cpu(const format_header *header)
{
    if (header->arch != FORMAT_ARCH_X86_64)
        return status_new(WEIR_UNSUPPORTED,
                          "the executable is for architecture %" PRIu32 ", but this is x86-64",
                          header->arch);
    uint64_t missing = header->features & ~host_features();
    if (!missing)
        return NULL;
    const char *level = "CPU features unknown to this release";
    if (missing == FORMAT_FEATURE_X86_64_V3)
        level = "x86-64-v3 (AVX2)";
    else if ((missing & ~(uint64_t)FORMAT_FEATURE_X86_64_V3) == FORMAT_FEATURE_X86_64_V4)
        level = "x86-64-v4 (AVX-512)";
    return status_new(WEIR_UNSUPPORTED,
                      "the executable needs %s, which this machine cannot run; "
                      "compile the model again here",
                      level);
}

static bool table_fits(const format_header *header, format_table_id id)
{
    format_table table = header->tables[id];
    return table.offset % FORMAT_ALIGNMENT == 0 && table.offset <= header->size &&
           table.size <= header->size - table.offset && table.size % tables[id].row_bytes == 0 &&
           (table.size == 0 || table.offset >= sizeof *header) &&
           (id == FORMAT_CONSTANTS || table.size / tables[id].row_bytes < FORMAT_NONE);
}

weir_status executable_open(const void *bytes, size_t size, executable *out_executable)
{
    const format_header *header = bytes;
    TRY(check_integrity(header, size));
    TRY(check_cpu(header));

    executable *e = out_executable;
    const void *starts[FORMAT_TABLE_COUNT];
    for (format_table_id id = 0; id < FORMAT_TABLE_COUNT; id++) {
        if (!table_fits(header, id))
            return status_new(WEIR_BAD_FILE,
                              "the executable is damaged: its table of %s is out of place",
                              tables[id].name);
        starts[id] = (const char *)bytes + header->tables[id].offset;
        e->rows[id] = header->tables[id].size / tables[id].row_bytes;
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
    return executable_validate(e);
}
