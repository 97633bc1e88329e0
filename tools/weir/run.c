/* `weir run`: runs a model once, and writes or describes its outputs. */
#include "tools/weir/commands.h"
#include "tools/weir/inputs.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"
#include "tools/weir/values.h"

#include <math.h>
#include <stdio.h>

enum { SHOWN_VALUES = 8, SHOWN_BEST = 5, DIGITS = 6 };

/* Exact for 64-bit integers too, which doubles are not. */
static bool is_less(const weir_tensor *tensor, size_t i, size_t j)
{
    weir_dtype dtype = weir_tensor_dtype(tensor);
    if (dtype_is_float(dtype) || dtype_is_narrow(dtype))
        return element_value(tensor, i) < element_value(tensor, j);
    int64_t x = dtype_load_integer(dtype, element_address(tensor, i));
    int64_t y = dtype_load_integer(dtype, element_address(tensor, j));
    return dtype == WEIR_U64 ? (uint64_t)x < (uint64_t)y : x < y;
}

/* NaNs are counted, and left out of the rest. */
static void print_statistics(arena *a, const weir_tensor *tensor)
{
    size_t count = element_count(tensor), numbers = 0, least = 0, most = 0;
    long double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = element_value(tensor, i);
        if (isnan(value))
            continue;
        if (!numbers || is_less(tensor, i, least))
            least = i;
        if (!numbers || is_less(tensor, most, i))
            most = i;
        sum += value;
        numbers++;
    }
    if (weir_tensor_dtype(tensor) == WEIR_BOOL)
        printf("  true    %.0Lf of %zu\n", sum, count);
    else if (numbers)
        printf("  range   min %s, mean %.*Lg, max %s\n", element_text(a, tensor, least, DIGITS),
               DIGITS, isnan(sum) ? NAN : sum / numbers, element_text(a, tensor, most, DIGITS));
    if (numbers < count)
        printf("  NaN     %zu of %zu\n", count - numbers, count);
}

static void print_first_values(arena *a, const weir_tensor *tensor)
{
    size_t count = element_count(tensor);
    printf("  values ");
    for (size_t i = 0; i < count && i < SHOWN_VALUES; i++)
        printf(" %s", element_text(a, tensor, i, DIGITS));
    puts(count > SHOWN_VALUES ? " ..." : "");
}

/* Scores for a classifier: floats with a single axis that is longer than 1. */
static bool looks_like_scores(const weir_tensor *tensor)
{
    size_t count = element_count(tensor);
    bool is_row = false;
    for (int axis = 0; axis < weir_tensor_rank(tensor); axis++)
        is_row |= (size_t)weir_tensor_dims(tensor)[axis] == count;
    return is_row && count > SHOWN_BEST && dtype_is_float(weir_tensor_dtype(tensor));
}

static void print_best(arena *a, const weir_tensor *tensor)
{
    size_t best[SHOWN_BEST + 1], found = 0;
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        if (isnan(element_value(tensor, i)))
            continue;
        size_t place = found;
        for (; place > 0 && is_less(tensor, best[place - 1], i); place--)
            best[place] = best[place - 1];
        best[place] = i;
        found += found < SHOWN_BEST;
    }
    for (size_t i = 0; i < found; i++)
        printf("%s[%zu] %s%s", i ? "" : "  top 5   ", best[i],
               element_text(a, tensor, best[i], DIGITS), i + 1 < found ? ", " : "\n");
}

static void print_summary(arena *a, const char *label, const weir_tensor *tensor)
{
    printf("%s: %s\n", label, quote_type(a, tensor));
    if (element_count(tensor) > 1)
        print_statistics(a, tensor);
    if (element_count(tensor) > 0)
        print_first_values(a, tensor);
    if (looks_like_scores(tensor))
        print_best(a, tensor);
}

static void print_value(arena *a, const port_value *v)
{
    const char *name = quote_bare(a, v->name);
    if (v->is_absent)
        printf("%s: no value\n", name);
    else if (v->is_sequence)
        printf("%s: a sequence of %s\n", name, counted(a, v->tensors.count, "tensor"));
    for (size_t i = 0; i < v->tensors.count && i < SHOWN_VALUES; i++)
        print_summary(a, v->is_sequence ? arena_printf(a, "%s[%zu]", name, i) : name,
                      v->tensors.items[i]);
}

weir_status command_run(arena *a, const arguments *args)
{
    const char *file = model_file(a, args->paths.items[0]);
    if (args->output)
        TRY(check_destination(a, args->output, file));

    weir_pool *pool;
    model *m;
    array_list given, outputs;
    TRY(open_pool(a, args, &pool));
    TRY(model_open(a, args, file, pool, &m));
    TRY(inputs_read(a, m, &given));
    TRY(inputs_match(a, m, &given));
    TRY(model_run(a, m, &given, &outputs));
    if (args->output)
        return npz_write(a, args->output, &outputs);

    port_list ports = ports_of_program(a, m->program, weir_program_output);
    value_list values;
    TRY(values_unpack(a, &ports, &outputs, &values));
    for (size_t i = 0; i < values.count; i++)
        print_value(a, &values.items[i]);
    return NULL;
}
