/* Parses the `call` primitive: call("domain", "name", [inputs], [types], attribute = value, ...).
 * Without the types, it asks the shape rule of a custom operator. */
#include "ir/operator.h"
#include "ir/text/parser.h"

#include <string.h>

typedef VEC(ir_type) type_list;

static ir_type parse_type(parser *p)
{
    ir_type type = {.dtype = parse_dtype(p)};
    size_list dims = token_is(p->token, "[") ? parse_sizes(p) : (size_list){0};
    type.rank = dims.count;
    type.dims = ARENA_COPY(p->arena, const expr *, (const void *)dims.items, dims.count);
    return type;
}

/* A string, or a list of them. */
static weir_array parse_texts(parser *p)
{
    buffer texts = {.arena = p->arena};
    int64_t *count = ARENA_NEW(p->arena, int64_t);
    bool is_list = parser_accept(p, "[");
    for (; is_list ? parser_more_items(p, (size_t)*count, "]") : !*count; ++*count) {
        const char *text = parse_string(p);
        buffer_append(&texts, text, strlen(text) + 1);
    }
    return (weir_array){WEIR_TEXT, is_list, count, texts.bytes};
}

static weir_attribute parse_attribute(parser *p)
{
    weir_attribute attribute = {.name = parse_name(p).text};
    parser_expect(p, "=");
    bool is_text = p->token.kind == TOKEN_STRING || token_is(p->token, "[");
    attribute.value = is_text ? parse_texts(p) : parse_literal(p);
    return attribute;
}

void parse_host_call(parser *p, size_t count, const ir_node **out_results)
{
    token start = parser_take(p);
    ir_callee callee = {0};
    parser_expect(p, "(");
    callee.domain = parse_string(p);
    parser_expect(p, ",");
    callee.name = parse_string(p);
    parser_expect(p, ",");
    parser_expect(p, "[");
    value_list inputs = {0};
    while (parser_more_items(p, inputs.count, "]"))
        VEC_PUSH(p->arena, &inputs, parse_value(p));

    type_list types = {0};
    bool has_types =
        token_is(parser_peek_second(p), "[") && parser_accept(p, ",") && parser_accept(p, "[");
    while (has_types && parser_more_items(p, types.count, "]"))
        VEC_PUSH(p->arena, &types, parse_type(p));
    VEC(weir_attribute) attributes = {0};
    while (parser_more_items(p, 1, ")"))
        VEC_PUSH(p->arena, &attributes, parse_attribute(p));
    callee.attributes = attributes.items;
    callee.attribute_count = attributes.count;

    if (has_types && types.count != count)
        parser_fail(p, start, "the call has %zu results, but the text takes %zu", types.count,
                    count);
    parser_locate(p, start);
    if (has_types)
        ir_call(p->g, &callee, inputs.items, (int)inputs.count, types.items, (int)count,
                out_results);
    else
        ir_operate(p->g, &callee, inputs.items, inputs.count, count, out_results);
}
