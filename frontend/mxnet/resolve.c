/* Finds the nodes that a symbol's outputs need, and the operator of each. */
#include "frontend/mxnet/node.h"
#include "runtime/base/quote.h"
#include "runtime/operators/registry.h"

#include <string.h>

typedef struct missing_op {
    const mx_record *example;
    size_t count;
} missing_op;

static map index_operators(arena *a)
{
    static const mx_op *const tables[] = {
        mx_activation_ops, mx_arithmetic_ops, mx_detection_ops, mx_filter_ops, mx_index_ops,
        mx_norm_ops,       mx_product_ops,    mx_recurrent_ops, mx_reduce_ops, mx_sample_ops,
        mx_shape_ops,      mx_slice_ops,      mx_source_ops,    mx_loss_ops,
    };
    map ops = {0};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const mx_op *op = tables[i]; op->names; op++) {
            for (const char *name = op->names; *name; name += strspn(name, " ")) {
                size_t length = strcspn(name, " ");
                map_put(a, &ops, name, length, op);
                name += length;
            }
        }
    }
    return ops;
}

static void resolve_custom(arena *a, mx_record *record)
{
    const char *type = mx_record_attribute(record, "op_type");
    record->op = type && registry_find(MX_CUSTOM_DOMAIN, type) ? &mx_custom_op : NULL;
    record->op_name = arena_printf(a, "Custom %s", type ? type : "with no op_type");
}

/* Before 0.9 a symbol left out a norm's statistics, which MXNet names after the node. */
static void add_statistics(mx_model *model, size_t index)
{
    static const char *const suffixes[] = {"moving_mean", "moving_var"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        mx_record *norm = &model->records.items[index];
        VEC_PUSH(model->arena, &norm->inputs, (mx_entry){.node = model->records.count});
        const char *name = arena_printf(model->arena, "%s_%s", norm->name, suffixes[i]);
        VEC_PUSH(model->arena, &model->records, (mx_record){.name = name});
    }
}

/* Variables are bound by name, so those of one name are one. */
static void use(mx_model *model, const map *variables, mx_entry *entry, bool as_weight)
{
    mx_record *record = &model->records.items[entry->node];
    if (!record->op_name) {
        record = map_get(variables, record->name, strlen(record->name));
        entry->node = (size_t)(record - model->records.items);
    }
    if (record->outputs_used <= entry->output)
        record->outputs_used = entry->output + 1;
    record->is_weight |= as_weight;
}

static void mark_live(mx_model *model)
{
    const import_training *training = model->job->training;
    bool reads_labels = training && training->wants_losses;
    map variables = {0};
    for (size_t i = model->records.count; i-- > 0;) {
        const mx_record *record = &model->records.items[i];
        if (!record->op_name)
            map_put(model->arena, &variables, record->name, strlen(record->name), record);
    }
    for (size_t i = 0; i < model->heads.count; i++)
        use(model, &variables, &model->heads.items[i], false);
    for (size_t i = model->records.count; i-- > 0;) {
        mx_record *record = &model->records.items[i];
        const mx_op *op = record->op;
        if (op && op->flags & MX_LOSS && record->inputs.count == 2 && !reads_labels)
            record->inputs.count = 1;
        for (size_t k = 0; k < record->inputs.count && record->outputs_used; k++)
            use(model, &variables, &record->inputs.items[k], op && k < 8 && op->weights >> k & 1);
    }
}

static void report_missing(const mx_model *model)
{
    VEC(missing_op *) missing = {0};
    map by_name = {0};
    for (size_t i = 0; i < model->records.count; i++) {
        const mx_record *record = &model->records.items[i];
        if (!record->outputs_used || !record->op_name || record->op)
            continue;
        missing_op *entry = map_get(&by_name, record->op_name, strlen(record->op_name));
        if (!entry) {
            entry = ARENA_COPY(model->arena, missing_op, &(missing_op){.example = record}, 1);
            map_put(model->arena, &by_name, record->op_name, strlen(record->op_name), entry);
            VEC_PUSH(model->arena, &missing, entry);
        }
        entry->count++;
    }
    buffer text = {.arena = model->arena};
    for (size_t i = 0; i < missing.count; i++) {
        const missing_op *entry = missing.items[i];
        buffer_printf(&text, "\n    %s (MXNet): %zu node%s %s",
                      quote_bare(model->arena, entry->example->op_name), entry->count,
                      entry->count == 1 ? "," : "s, such as",
                      quote_name(model->arena, entry->example->name));
    }
    if (!missing.count)
        return;
    weir_status status =
        status_new(WEIR_UNSUPPORTED, "the model uses %zu unsupported operator%s:", missing.count,
                   missing.count == 1 ? "" : "s");
    ir_fail_with(model->job->graph, status_append(status, buffer_text(&text)));
}

void mx_resolve(mx_model *model)
{
    map ops = index_operators(model->arena);
    for (size_t i = 0; i < model->records.count; i++) {
        mx_record *record = &model->records.items[i];
        if (record->op_name && strcmp(record->op_name, mx_custom_op.names) == 0)
            resolve_custom(model->arena, record);
        else if (record->op_name)
            record->op = map_get(&ops, record->op_name, strlen(record->op_name));
        if (record->op && record->op->flags & MX_HAS_STATISTICS && record->inputs.count == 3)
            add_statistics(model, i);
    }
    mark_live(model);
    report_missing(model);
}
