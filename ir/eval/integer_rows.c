/* Each loop is one template with a fixed op and types, which the C compiler folds to a few
 * instructions. They give what scalar_apply and scalar_cast do, about ten times as fast. */
#include "ir/eval/integer_rows.h"

#include <string.h>

#define TEMPLATE static inline __attribute__((always_inline))

TEMPLATE int32_t load(weir_dtype dtype, const char *element)
{
    if (dtype == WEIR_I8 || dtype == WEIR_U8)
        return dtype == WEIR_I8 ? *(const int8_t *)element : *(const uint8_t *)element;
    int16_t half = 0;
    int32_t whole = 0;
    if (dtype == WEIR_I16)
        memcpy(&half, element, sizeof half);
    else
        memcpy(&whole, element, sizeof whole);
    return dtype == WEIR_I16 ? half : whole;
}

TEMPLATE void store(weir_dtype dtype, char *element, uint32_t bits)
{
    float real = (float)(int32_t)bits;
    if (dtype == WEIR_F32)
        memcpy(element, &real, sizeof real);
    else
        memcpy(element, &bits, dtype == WEIR_I32 ? sizeof bits : dtype == WEIR_I16 ? 2 : 1);
}

TEMPLATE uint32_t apply(ir_op op, int32_t a, int32_t b)
{
    uint32_t x = (uint32_t)a, y = (uint32_t)b;
    switch (op) {
    case IR_ADD:
        return x + y;
    case IR_SUB:
        return x - y;
    case IR_AND:
        return x & y;
    case IR_OR:
        return x | y;
    case IR_XOR:
        return x ^ y;
    case IR_SHL:
        return y < 32 ? x << y : 0;
    case IR_SHR:
        return (uint32_t)(a >> (y < 32 ? y : 31));
    case IR_LT:
        return a < b;
    case IR_EQ:
        return a == b;
    default:
        return x;
    }
}

TEMPLATE void loop(ir_op op, weir_dtype from, weir_dtype to, array_row row)
{
    for (int64_t i = 0; i < row.length; i++) {
        int32_t a = load(from, row.data[1] + i * row.steps[1]);
        int32_t b = op == IR_CAST ? 0 : load(from, row.data[2] + i * row.steps[2]);
        store(to, row.data[0] + i * row.steps[0], apply(op, a, b));
    }
}

/* Each has a name, an op, and its result's type given its operands'. */
#define EACH_LOOP(LOOP, from)        \
    LOOP(add, IR_ADD, from, from)    \
    LOOP(sub, IR_SUB, from, from)    \
    LOOP(both, IR_AND, from, from)   \
    LOOP(either, IR_OR, from, from)  \
    LOOP(differ, IR_XOR, from, from) \
    LOOP(shl, IR_SHL, from, from)    \
    LOOP(shr, IR_SHR, from, from)    \
    LOOP(less, IR_LT, from, BOOL)    \
    LOOP(equal, IR_EQ, from, BOOL)   \
    LOOP(to_i16, IR_CAST, from, I16) \
    LOOP(widen, IR_CAST, from, I32)  \
    LOOP(to_float, IR_CAST, from, F32)

#define DEFINE(name, op, from, to)                                                            \
    static void name##_##from(__attribute__((unused)) const void *node, const array_row *row) \
    {                                                                                         \
        loop(op, WEIR_##from, WEIR_##to, *row);                                               \
    }
#define LIST(name, op, from, to) {op, WEIR_##from, WEIR_##to, name##_##from},

EACH_LOOP(DEFINE, U8)
EACH_LOOP(DEFINE, I8)
EACH_LOOP(DEFINE, I16)
EACH_LOOP(DEFINE, I32)

static void to_i16_F32(__attribute__((unused)) const void *node, const array_row *row)
{
    for (int64_t i = 0; i < row->length; i++) {
        float x;
        memcpy(&x, row->data[1] + i * row->steps[1], sizeof x);
        int32_t whole = x >= INT16_MAX  ? INT16_MAX
                        : x > INT16_MIN ? (int32_t)x
                        : x < 0         ? INT16_MIN
                                        : 0;
        store(WEIR_I16, row->data[0] + i * row->steps[0], (uint32_t)whole);
    }
}

array_row_function *integer_row_function(const ir_node *node)
{
    static const struct {
        ir_op op;
        weir_dtype from, to;
        array_row_function *function;
    } loops[] = {EACH_LOOP(LIST, U8) EACH_LOOP(LIST, I8) EACH_LOOP(LIST, I16) EACH_LOOP(LIST, I32)
                     LIST(to_i16, IR_CAST, F32, I16)};
    for (size_t i = 0; i < COUNT_OF(loops); i++)
        if (loops[i].op == node->op && loops[i].from == node->inputs[0]->dtype &&
            loops[i].to == node->dtype)
            return loops[i].function;
    return NULL;
}
