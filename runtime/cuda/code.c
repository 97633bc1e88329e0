/* Chooses and loads a CUDA variant's modules, and uploads its weights. */
#include "runtime/cuda/code.h"

#include "runtime/cuda/lane.h"
#include "runtime/loaded.h"

#include <stdlib.h>

enum {
    FREE_SHARED_BYTES = 48 << 10, /* A kernel must ask for more. */
    WEIGHT_ALIGNMENT = 256,
};

/* ---- Modules ------------------------------------------------------------------------------ */

/* A cubin runs on later GPUs of its own generation, and PTX on all later ones, once the driver has
 * compiled it. 0 if it does not run. */
static uint64_t merit(const format_module *m, uint32_t architecture)
{
    bool is_cubin = m->kind == FORMAT_MODULE_CUBIN;
    if (m->architecture > architecture || (is_cubin && m->architecture / 10 != architecture / 10))
        return 0;
    return ((uint64_t)is_cubin << 32) + m->architecture + 1;
}

const format_module *cuda_choose_modules(const executable *e, uint32_t architecture)
{
    const format_module *best = NULL;
    for (const format_module *m = e->modules; m < e->modules + e->rows[FORMAT_MODULES]; m++)
        if (merit(m, architecture) > (best ? merit(best, architecture) : 0))
            best = m;
    return best;
}

static weir_status refuse_modules(void)
{
    return status_new(WEIR_BAD_FILE,
                      "the executable is damaged: its modules do not hold each kernel once");
}

static weir_status load_function(const executable *e, cuda_code *code, cu_module module,
                                 uint32_t kernel)
{
    const format_entry *entry = &e->entries[kernel];
    const char *symbol = e->strings + entry->symbol;
    if (code->functions[kernel])
        return refuse_modules();
    cu_result result = driver.cuModuleGetFunction(&code->functions[kernel], module, symbol);
    if (!result && entry->shared_bytes > FREE_SHARED_BYTES)
        result = driver.cuFuncSetAttribute(code->functions[kernel], CU_MAX_DYNAMIC_SHARED_BYTES,
                                           (int)entry->shared_bytes);
    return status_context(driver_check(result, "load a kernel"), "in %s", symbol);
}

static weir_status load_modules(const executable *e, cuda_code *code, uint32_t architecture)
{
    const format_module *chosen = cuda_choose_modules(e, architecture);
    for (size_t row = 0; chosen && row < e->rows[FORMAT_MODULES]; row++) {
        const format_module *m = &e->modules[row];
        if (m->kind != chosen->kind || m->architecture != chosen->architecture)
            continue;
        cu_module *module = &code->modules[code->module_count];
        TRY(status_context(
            driver_check(driver.cuModuleLoadData(module, e->code + m->offset), "load a module"),
            "in the %s for sm_%u, which needs a driver as new as the toolkit that made it",
            m->kind == FORMAT_MODULE_PTX ? "PTX" : "cubin", m->architecture));
        code->module_count++;
        for (uint32_t i = 0; i < m->kernels.count; i++)
            TRY(load_function(e, code, *module, m->kernels.first + i));
    }
    for (size_t kernel = 0; kernel < e->rows[FORMAT_KERNELS]; kernel++)
        if (!code->functions[kernel])
            return refuse_modules();
    return NULL;
}

/* ---- Weights ------------------------------------------------------------------------------ */

typedef struct {
    uint64_t start, end; /* in the constants */
    size_t buffer;
} extent;

static int compare_extents(const void *a, const void *b)
{
    uint64_t x = ((const extent *)a)->start, y = ((const extent *)b)->start;
    return (x > y) - (x < y);
}

/* The constants also hold other variants' weights, and buffers may share bytes. This leaves in
 * `extents` the disjoint ones that are needed, each with the buffer that starts it. */
static size_t pack_weights(const executable *e, extent *extents, uint64_t *offsets,
                           uint64_t *out_bytes)
{
    size_t count = 0, merged = 0;
    for (size_t row = 0; row < e->rows[FORMAT_BUFFERS]; row++) {
        const format_buffer *b = &e->buffers[row];
        if (b->kind == FORMAT_BUFFER_CONSTANT)
            extents[count++] = (extent){b->place, b->place + (uint64_t)e->registers[b->bytes], row};
    }
    qsort(extents, count, sizeof *extents, compare_extents);

    uint64_t base = 0;
    *out_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        extent next = extents[i];
        if (merged == 0 || next.start >= extents[merged - 1].end) {
            base = align_up(*out_bytes, WEIGHT_ALIGNMENT);
            extents[merged++] = next;
        }
        extent *last = &extents[merged - 1];
        last->end = next.end > last->end ? next.end : last->end;
        offsets[next.buffer] = base + next.start - last->start;
        *out_bytes = base + last->end - last->start;
    }
    return merged;
}

static weir_status upload_weights(const executable *e, cuda_code *code, lane *l, extent *extents)
{
    uint64_t bytes;
    size_t count = pack_weights(e, extents, code->weight_offsets, &bytes);
    if (count)
        TRY(gpu_resize(l, &code->weights, bytes, 0));
    for (const extent *x = extents; x < extents + count; x++)
        TRY(lane_transfer_all(
            l, (transfer){.host = (char *)e->constants + x->start,
                          .device = code->weights.bytes + code->weight_offsets[x->buffer],
                          .bytes = x->end - x->start}));
    return NULL;
}

/* ---- Both --------------------------------------------------------------------------------- */

static weir_status load(lane *l, void *context)
{
    const weir_program *program = context;
    const executable *e = &program->e;
    uint32_t architecture = 0;
    TRY(gpu_architecture(program->device, &architecture));
    TRY(load_modules(e, program->cuda, architecture));
    extent *extents = malloc((e->rows[FORMAT_BUFFERS] + 1) * sizeof *extents);
    if (!extents)
        return status_out_of_memory();
    weir_status status = upload_weights(e, program->cuda, l, extents);
    free(extents);
    return status_context(status, "in the program's weights");
}

weir_status cuda_code_load(weir_program *program)
{
    const size_t *rows = program->e.rows;
    gpu *g;
    TRY(gpu_open(program->device, &g));
    size_t word_count = rows[FORMAT_MODULES] + rows[FORMAT_KERNELS] + rows[FORMAT_BUFFERS];
    cuda_code *code = program->cuda = calloc(1, sizeof *code + word_count * sizeof(uint64_t));
    if (!code)
        return status_out_of_memory();
    code->gpu = g;
    code->modules = (cu_module *)(code + 1);
    code->functions = (cu_function *)(code->modules + rows[FORMAT_MODULES]);
    code->weight_offsets = (uint64_t *)(code->functions + rows[FORMAT_KERNELS]);
    return lane_do(g, load, program);
}

void cuda_code_free(cuda_code *code)
{
    gpu_visit visit;
    if (gpu_try_enter(code->gpu, &visit)) {
        for (size_t i = 0; i < code->module_count; i++)
            driver.cuModuleUnload(code->modules[i]);
        gpu_leave(visit);
    }
    block_free(&code->weights);
    free(code);
}
