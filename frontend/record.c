/* Fills an import's record, whatever the format. */
#include "frontend/record.h"

#include <inttypes.h>
#include <string.h>

static const char *kept(const import_record *r, const char *text)
{
    return text ? ARENA_COPY(r->arena, char, text, strlen(text) + 1) : NULL;
}

record_node *record_add_node(import_record *r, const char *name, const char *op, const char *domain,
                             int32_t parent, const char *region)
{
    if (r->nodes.count == INT32_MAX)
        arena_exhausted();
    record_node *node = ARENA_NEW(r->arena, record_node);
    *node = (record_node){.index = (int32_t)r->nodes.count,
                          .parent = parent,
                          .name = kept(r, name),
                          .op = kept(r, op),
                          .domain = kept(r, domain),
                          .region = kept(r, region)};
    VEC_PUSH(r->arena, &r->nodes, node);
    return node;
}

int32_t record_add_value(import_record *r, const char *name, record_role role, int32_t producer)
{
    if (r->values.count == INT32_MAX)
        arena_exhausted();
    record_value value = {.name = kept(r, name), .role = role, .producer = producer};
    VEC_PUSH(r->arena, &r->values, ARENA_COPY(r->arena, record_value, &value, 1));
    return (int32_t)r->values.count - 1;
}

void record_add_attribute(import_record *r, record_node *node, const char *name, const char *value)
{
    VEC_PUSH(r->arena, &node->attributes, (ir_metadata){kept(r, name), kept(r, value)});
}

/* Scalars, shapes, indices and masks are not parameters. */
void record_store(import_record *r, int32_t value, weir_dtype dtype, size_t rank,
                  const int64_t *dims)
{
    record_value *stored = r->values.items[value];
    buffer type = {.arena = r->arena};
    buffer_printf(&type, "%s[", dtype ? weir_dtype_name(dtype) : "?");
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        buffer_printf(&type, "%s%" PRId64, axis ? ", " : "", dims[axis]);
        count = saturating_mul(count, max_i64(dims[axis], 0));
    }
    buffer_printf(&type, "]");
    stored->role = RECORD_CONSTANT;
    stored->type = type.bytes;
    if (dtype && dtype != WEIR_I64 && dtype != WEIR_BOOL && rank) {
        stored->parameters = count;
        stored->parameter_bytes = ceil_div(saturating_mul(count, dtype_bits(dtype)), 8);
    }
}

void record_block(import_record *r, record_node *node, const char *message, bool needs_input)
{
    const char *place = node ? strstr(message, "\n  in node \"") : NULL;
    int length = (int)(place ? (size_t)(place - message) : strlen(message));
    VEC_PUSH(r->arena, &r->blockers,
             (record_blocker){node ? node->index : RECORD_NONE,
                              arena_printf(r->arena, "%.*s", length, message), needs_input});
    if (node)
        node->is_blocked = true;
}

void record_lack_of_operator(import_record *r, record_node *node)
{
    record_block(r, node, "the operator is not supported", false);
}
