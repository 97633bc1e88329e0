/* Takes the kernels with the most work first, until a budget is spent. */
#include "tools/inspect/report/listings.h"

#include "runtime/base/quote.h"
#include "runtime/releases.h"
#include "tools/inspect/inspection.h"

#include <stdlib.h>

/* Generating a kernel's code takes time in proportion to its size, so these bound that too. */
enum { MOST_KERNELS = 200, MOST_BYTES = 8 << 20 };
enum { MOST_PTX_KERNELS = 16 }; /* NVRTC takes a tenth of a second for even a small one */

typedef struct ranked_kernel {
    int32_t id;
    double work;
} ranked_kernel;

static int compare_work(const void *a, const void *b)
{
    const ranked_kernel *x = a, *y = b;
    return x->work != y->work ? (x->work < y->work) - (x->work > y->work) : x->id - y->id;
}

static ranked_kernel *rank_kernels(arena *a, const weir_inspected_model *model)
{
    ranked_kernel *ranked = ARENA_ARRAY(a, ranked_kernel, model->kernel_count);
    for (size_t i = 0; i < model->kernel_count; i++)
        ranked[i].id = (int32_t)i;
    for (size_t i = 0; i < model->step_count; i++)
        if (model->steps[i]->kernel != WEIR_NO_ID)
            ranked[model->steps[i]->kernel].work += step_cost(model->steps[i]);
    qsort(ranked, model->kernel_count, sizeof *ranked, compare_work);
    return ranked;
}

/* A stage that this machine cannot make, as PTX without NVRTC, gives the reason in its place. */
static weir_status write_listing(buffer *json, weir_inspection *inspection, int32_t kernel,
                                 const char *stage)
{
    const char *code;
    weir_status status = weir_inspection_code(inspection, kernel, stage, &code);
    if (status && weir_status_code(status) != WEIR_UNSUPPORTED)
        return status;
    if (status) {
        arena_defer(json->arena, free_status, status);
        code = arena_printf(json->arena, "// %s", weir_status_message(status));
    }
    buffer_printf(json, "\"%d\":%s", kernel, quote_json(json->arena, code));
    return NULL;
}

weir_status listings_write(buffer *json, weir_inspection *inspection)
{
    VEC(buffer) lists = {0};
    VEC(const char *) stages = {0};
    const char *stage;
    for (size_t i = 0; (stage = weir_inspection_stage(inspection, i)); i++) {
        if (is_code_stage(stage)) {
            VEC_PUSH(json->arena, &stages, stage);
            VEC_PUSH(json->arena, &lists, (buffer){.arena = json->arena});
        }
    }

    const weir_inspected_model *model = weir_inspection_model(inspection);
    const ranked_kernel *ranked = rank_kernels(json->arena, model);
    size_t bytes = 0;
    for (size_t i = 0; i < model->kernel_count && i < MOST_KERNELS && bytes < MOST_BYTES; i++) {
        bytes = 0;
        for (size_t j = 0; j < stages.count; j++) {
            if (i >= MOST_PTX_KERNELS && is_word(stages.items[j], "ptx"))
                continue;
            buffer_printf(&lists.items[j], "%s", i ? "," : "");
            TRY(write_listing(&lists.items[j], inspection, ranked[i].id, stages.items[j]));
            bytes += lists.items[j].size;
        }
    }

    buffer_printf(json, "{");
    for (size_t j = 0; j < stages.count; j++)
        buffer_printf(json, "%s\"%s\":{%s}", j ? "," : "", stages.items[j],
                      buffer_text(&lists.items[j]));
    buffer_printf(json, "}");
    return NULL;
}
