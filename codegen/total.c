/* Adding small terms to a large total loses them, so a long sum goes in batches. */
#include "codegen/total.h"

#include "codegen/math.h"

enum { BATCH = 256 };

running_total total_begin(kir_builder *k, ir_op combine, kir_type type, double term_count)
{
    running_total total = {.combine = combine};
    total.value = kir_variable(k, math_identity(k, combine, type));
    if (combine == IR_ADD && dtype_is_float(type.dtype) && term_count > 2 * BATCH) {
        total.earlier = kir_variable(k, kir_get(k, total.value));
        total.steps = kir_variable(k, kir_i64(k, 0));
    }
    return total;
}

static void advance(kir_builder *k, const running_total *total, kir_value next)
{
    kir_set(k, total->value, next);
    if (!total->steps)
        return;
    kir_value steps = kir_with(k, IR_ADD, kir_get(k, total->steps), 1);
    kir_set(k, total->steps, steps);
    kir_if(k, kir_with(k, IR_EQ, kir_with(k, IR_AND, steps, BATCH - 1), 0));
    kir_value batch = kir_get(k, total->value);
    kir_set(k, total->earlier, kir_binary(k, IR_ADD, kir_get(k, total->earlier), batch));
    kir_set(k, total->value, math_identity(k, IR_ADD, kir_type_of(k, batch)));
    kir_end(k);
}

void total_add(kir_builder *k, const running_total *total, kir_value term)
{
    weir_dtype dtype = kir_type_of(k, total->value).dtype;
    advance(k, total, math_binary(k, total->combine, dtype, kir_get(k, total->value), term));
}

void total_add_product(kir_builder *k, const running_total *total, kir_value a, kir_value b)
{
    advance(k, total, kir_fma(k, a, b, kir_get(k, total->value)));
}

kir_value total_get(kir_builder *k, const running_total *total)
{
    kir_value value = kir_get(k, total->value);
    return total->earlier ? kir_binary(k, IR_ADD, kir_get(k, total->earlier), value) : value;
}
