/* Makes outputs of the tensors that an import's options name. */
#include "frontend/taps.h"

#include "frontend/near.h"
#include "runtime/base/quote.h"

#include <string.h>

enum { MOST_LISTED = 5 };

/* What a name stands for. One of the main graph hides those of subgraphs and functions. */
typedef struct meaning {
    const ir_name *name;
    bool varies; /* it was given to several values */
} meaning;

static map index_names(arena *a, ir_graph *g)
{
    map meanings = {0};
    for (size_t i = 0; i < g->inputs.count; i++)
        ir_add_name(g, (ir_name){g->inputs.items[i]->name, .value = g->inputs.items[i]});
    for (const ir_name *name = g->names.items; name != VEC_END(&g->names); name++) {
        meaning *m = map_get(&meanings, name->text, strlen(name->text));
        if (!m)
            map_put(a, &meanings, name->text, strlen(name->text), m = ARENA_NEW(a, meaning));
        if (!m->name || !name->is_nested)
            *m = (meaning){name, false};
        else if (m->name->is_nested)
            m->varies |= m->name->value != name->value;
    }
    return meanings;
}

/* The rest of the error for a name that no tensor has. */
static const char *advice(arena *a, const ir_graph *g, const char *wanted)
{
    const char *node = arena_printf(a, "node \"%s\" (", wanted);
    VEC(const char *) all = {0};
    buffer similar = {.arena = a};
    size_t similar_count = 0;
    for (const ir_name *name = g->names.items; name != VEC_END(&g->names); name++) {
        if (name->origin && !name->is_stored && strncmp(name->origin, node, strlen(node)) == 0)
            return arena_printf(a, "; that is a node, which gives %s", quote_name(a, name->text));
        VEC_PUSH(a, &all, name->text);
        if (!name->is_nested && strcasestr(name->text, wanted) && similar_count++ < MOST_LISTED)
            buffer_printf(&similar, "%s%s", similar.size ? ", " : "", quote_name(a, name->text));
    }
    if (similar_count < 2)
        return similar_count ? arena_printf(a, "; did you mean %s?", similar.bytes)
                             : suggestion(a, wanted, all.items, all.count);
    return arena_printf(a, "; %zu names contain it: %s%s", similar_count, similar.bytes,
                        similar_count > MOST_LISTED ? ", ..." : "");
}

/* NULL after failing. */
static const ir_node *find_tap(arena *a, ir_graph *g, const map *meanings, const char *wanted)
{
    const meaning *m = map_get(meanings, wanted, strlen(wanted));
    if (!m) {
        ir_fail(g, WEIR_INVALID_ARGUMENT, "the model has no tensor named %s%s",
                quote_name(a, wanted), advice(a, g, wanted));
        return NULL;
    }
    const ir_node *value = m->name->value;
    if (value && !value->region && !m->varies)
        return value;
    g->origin = m->name->origin;
    ir_fail(g, WEIR_UNSUPPORTED, "cannot tap %s: %s", quote_name(a, wanted),
            value ? "it is inside a branch, loop or function, so a run has no one value for it; "
                    "tap an output of that instead"
                  : "it is a sequence or an optional; tap a tensor that is taken from it");
    return NULL;
}

void import_add_taps(import_job *job)
{
    ir_graph *g = job->graph;
    const weir_import_options *options = job->options;
    if (!options->taps.count)
        return;
    arena *a = arena_new(g->arena);
    bool is_built = !ir_failed(g) && (!job->only_declares || g->outputs.count);
    map meanings = index_names(a, g), outputs = {0};
    for (size_t i = 0; i < job->interface.outputs.count; i++) {
        const char *name = job->interface.outputs.items[i]->name;
        map_put(a, &outputs, name, strlen(name), name);
    }
    for (size_t i = 0; i < options->taps.count; i++) {
        const char *name = options->taps.items[i];
        if (map_get(&outputs, name, strlen(name)))
            continue;
        map_put(a, &outputs, name, strlen(name), name);
        const ir_node *value = is_built && !ir_failed(g) ? find_tap(a, g, &meanings, name) : NULL;
        if (value) {
            ir_add_output(g, name, value);
            import_declare_value(job, &job->interface.outputs, name, value);
        } else {
            import_declare_output(job, (weir_declared){name, .rank = -1});
        }
    }
    arena_free(a);
}
