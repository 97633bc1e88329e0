/* Chooses how to print a stage as text, and prints those that are code. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>

static const char *comment_mark(const char *stage)
{
    return is_word(stage, "llvm") ? ";" : is_word(stage, "kernel") ? "#" : "//";
}

/* The code of a `.weir` file may hold anything. */
static void put_lines(const view *v, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\t\n");
        const char *piece = quote_bare(v->arena, arena_printf(v->arena, "%.*s", (int)length, text));
        text += length;
        buffer_printf(v->out, "%s%.1s", piece, text);
        text += *text != '\0';
    }
}

static weir_status print_code(const view *v)
{
    for (size_t i = 0; i < v->m->kernel_count; i++) {
        const weir_inspected_kernel *kernel = v->m->kernels[i];
        if (!is_shown(v->kernels, kernel->id) || !kernel->steps.count)
            continue;
        const char *code;
        TRY(code_at_stage(v->in, kernel->id, v->stage, &code));
        buffer_printf(v->out, "%s%s kernel %" PRId32 ": %s, for step%s %s, such as %s\n",
                      v->out->size ? "\n" : "", comment_mark(v->stage), kernel->id,
                      quote_bare(v->arena, kernel->schedule), kernel->steps.count > 1 ? "s" : "",
                      ids_text(v->arena, kernel->steps),
                      quote_name(v->arena, v->m->steps[kernel->steps.items[0]]->name));
        put_lines(v, code);
    }
    return NULL;
}

/* The summary of some nodes is all that is known of them, and then the steps around them. */
static void print_named(const view *v)
{
    for (size_t i = 0; i < v->m->source->node_count; i++) {
        if (!v->named[i])
            continue;
        buffer_printf(v->out, "%s", v->out->size ? "\n" : "");
        print_node_details(v, v->m->source->nodes[i]);
    }
    buffer steps = {.arena = v->arena};
    view around = *v;
    around.out = &steps;
    print_fusion(&around);
    buffer_printf(v->out, "%s%s", steps.size ? "\n" : "", buffer_text(&steps));
}

weir_status print_text(const view *v)
{
    if (is_code_stage(v->stage))
        TRY(print_code(v));
    else if (is_graph_stage(v->in, v->stage))
        print_graph(v);
    else if (is_word(v->stage, "fusion"))
        print_fusion(v);
    else if (is_word(v->stage, "tasks"))
        print_tasks(v);
    else if (is_word(v->stage, "memory"))
        print_memory(v);
    else if (v->named)
        print_named(v);
    else
        print_summary(v);
    if (!v->out->size)
        buffer_printf(v->out, "Nothing %sis left at this stage.\n",
                      v->named ? "of that node " : "");
    return NULL;
}
