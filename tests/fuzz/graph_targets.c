/* The targets that import a model, and take its graph through all that comes before LLVM. */
#include "codegen/cpu/dots.h"
#include "codegen/kernels.h"
#include "ir/eval.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "passes/constants.h"
#include "passes/fuse.h"
#include "passes/isolate.h"
#include "passes/optimize.h"
#include "passes/plan.h"
#include "runtime/base/file.h"
#include "tests/fuzz/targets.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/import.h>

/* Larger constants are within the limits, but would slow the search. */
enum { MOST_ELEMENTS = 1 << 10 };

typedef struct trial {
    arena *arena;
    const ir_graph *graph;
} trial;

/* -1 if there are too many. */
static int64_t few_elements(const ir_node *constant)
{
    int64_t count = 1;
    for (int axis = 0; axis < constant->rank; axis++)
        if (__builtin_mul_overflow(count, constant->dims[axis]->value, &count))
            return -1;
    return count <= MOST_ELEMENTS ? count : -1;
}

static weir_status evaluate_constants(arena *a, const fusion *fused)
{
    for (size_t i = 0; i < fused->groups.count; i++) {
        const node_list *reads = &fused->groups.items[i]->reads;
        for (size_t j = 0; j < reads->count; j++) {
            const ir_node *node = reads->items[j];
            int64_t count = node->constant ? few_elements(node) : -1;
            if (count >= 0)
                TRY(ir_evaluate_constant(a, node,
                                         arena_alloc(a, (size_t)count, dtype_size(node->dtype))));
        }
    }
    return NULL;
}

static weir_status run_passes(void *context)
{
    const trial *t = context;
    cpu_target target;
    TRY(target_find("x86-64-v3", &target));
    ir_graph *g = ir_clone(t->arena, t->graph, NULL);
    TRY(ir_verify(g));
    layout_options layout = cpu_layout(&target);
    g = optimize(g, &layout, NULL);
    TRY(status_copy(g->error));
    isolate(g);
    TRY(ir_verify(g));
    double model_bytes = model_data_bytes(t->graph);
    fusion fused = fuse(t->arena, g, model_bytes);
    TRY(evaluate_constants(t->arena, &fused));
    scheduled_graph s;
    TRY(schedule_graph(t->arena, g, model_bytes, (any_target){.cpu = &target},
                       options_or_defaults(NULL), &s));
    return plan(tables_new(t->arena), g, &(premises){0}, s.tasks.items, s.tasks.count);
}

static weir_status print_twice(void *context)
{
    const trial *t = context;
    buffer first = {.arena = t->arena}, second = {.arena = t->arena};
    ir_print(&first, t->graph, IR_PRINT_EXACT);
    weir_graph *copy;
    weir_status status = weir_import_memory(first.bytes, first.size, &copy);
    if (status)
        buffer_printf(&second, "%s", weir_status_message(status));
    else
        ir_print(&second, copy, IR_PRINT_EXACT);
    weir_status_free(status);
    weir_graph_free(copy);
    if (strcmp(first.bytes, second.bytes) != 0)
        return status_new(WEIR_INTERNAL, "this text:\n%s\nreads back as:\n%s", first.bytes,
                          second.bytes);
    return run_passes(context);
}

static weir_status try_model(const uint8_t *bytes, size_t size, const weir_import_options *options,
                             weir_status (*check)(void *context))
{
    weir_graph *graph;
    weir_interface *interface;
    weir_status status = weir_import_memory_with(bytes, size, options, &graph, &interface);
    weir_interface_free(interface);
    bool was_opened = !status;
    if (was_opened) {
        trial t = {arena_new_root(), graph};
        status = t.arena ? arena_guard(check, &t) : status_out_of_memory();
        arena_free(t.arena);
        weir_graph_free(graph);
    }
    TRY(unless_refusal(status));
    return try_inspection(bytes, size, options, was_opened);
}

weir_status fuzz_onnx(const uint8_t *bytes, size_t size)
{
    return try_model(bytes, size, NULL, run_passes);
}

weir_status fuzz_text(const uint8_t *bytes, size_t size)
{
    return try_model(bytes, size, NULL, print_twice);
}

static weir_status try_symbol(const uint8_t *bytes, size_t size, int params)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", params);
    weir_import_options *options;
    TRY(weir_import_options_create(&options));
    weir_status status = weir_import_options_set_params(options, path);
    if (!status)
        status = try_model(bytes, size, options, run_passes);
    weir_import_options_free(options);
    return status;
}

weir_status fuzz_mxnet(const uint8_t *bytes, size_t size)
{
    size_t length = strnlen((const char *)bytes, size);
    if (length == size)
        return try_model(bytes, size, NULL, run_passes);
    if (is_slow_to_expand(bytes + length + 1, size - length - 1))
        return NULL;
    int params = memfd_create("params", MFD_CLOEXEC);
    if (params < 0)
        return status_from_errno(errno, "cannot make the parameters' file");
    int error = file_write_all(params, (const char *)bytes + length + 1, size - length - 1);
    weir_status status = error ? status_from_errno(error, "cannot write the parameters")
                               : try_symbol(bytes, length, params);
    close(params);
    return status;
}
