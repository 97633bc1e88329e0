/* TfIdfVectorizer, over integer tokens. Each run of tokens is looked up by a binary search among
 * the n-grams of its length, and counted by a scatter. */
#include "frontend/onnx/node.h"
#include "ir/nn_sample.h"

#include <stdlib.h>

enum { LONGEST_GRAM = 32 };

typedef struct gram {
    const int64_t *tokens;
    int length;
    int64_t column; /* of the output */
} gram;

typedef struct gram_list {
    gram *items;
    int64_t count;
    int length;
} gram_list;

static int compare_grams(const void *x, const void *y)
{
    const gram *a = x, *b = y;
    for (int i = 0; i < a->length; i++)
        if (a->tokens[i] != b->tokens[i])
            return a->tokens[i] < b->tokens[i] ? -1 : 1;
    return (a->tokens > b->tokens) - (a->tokens < b->tokens);
}

/* Token `index` of every gram, or its column if `index` is the length. */
static const ir_node *table_of(onnx_node *node, gram_list grams, int index)
{
    int64_t *values = ARENA_ARRAY(node->arena, int64_t, (size_t)grams.count);
    for (int64_t i = 0; i < grams.count; i++)
        values[i] = index < grams.length ? grams.items[i].tokens[index] : grams.items[i].column;
    return ir_const(node->graph, WEIR_I64, 1, &grams.count, values);
}

/* Whether gram `place` is the run of tokens, or with `or_before` sorts no later than it. */
static const ir_node *matches(ir_graph *g, const ir_node *const *tables, const ir_node *const *run,
                              int length, const ir_node *place, bool or_before)
{
    const ir_node *result = ir_scalar(g, WEIR_BOOL, 1);
    for (int i = length - 1; i >= 0; i--) {
        const ir_node *token = nn_take(g, tables[i], place, 0);
        result = nn_binary(g, IR_AND, result, nn_binary(g, IR_EQ, token, run[i]));
        if (or_before)
            result = nn_binary(g, IR_OR, result, nn_binary(g, IR_LT, token, run[i]));
    }
    return result;
}

/* For the run at each [row, distance between tokens, start], its gram's column; otherwise -1. */
static const ir_node *find_columns(onnx_node *node, const ir_node *rows, gram_list grams,
                                   int64_t distance_count)
{
    ir_graph *g = node->graph;
    const ir_node *distances = nn_positions(g, WEIR_I64, ir_size(g, distance_count), 0, 2);
    distances = nn_with_scalar(g, IR_ADD, distances, 1);
    const ir_node *starts = ir_iota(g, rows->dims[1]), *at = starts;
    const ir_node *last = nn_size_value(g, WEIR_I64, expr_offset(g->exprs, rows->dims[1], -1));
    const ir_node *tables[LONGEST_GRAM] = {0}, *run[LONGEST_GRAM] = {0};
    for (int i = 0; i < grams.length; i++) {
        at = nn_binary(g, IR_ADD, starts, nn_with_scalar(g, IR_MUL, distances, i));
        run[i] = nn_take(g, rows, nn_binary(g, IR_MIN, at, last), 1);
        tables[i] = table_of(node, grams, i);
    }

    const ir_node *place = ir_integer(g, WEIR_I64, 0);
    for (int64_t left = grams.count; left > 1; left -= left / 2) {
        const ir_node *middle = nn_binary(g, IR_ADD, place, ir_integer(g, WEIR_I64, left / 2));
        place = nn_select(g, matches(g, tables, run, grams.length, middle, true), middle, place);
    }
    const ir_node *found = matches(g, tables, run, grams.length, place, false);
    found = nn_binary(g, IR_AND, found, nn_binary(g, IR_LE, at, last));
    const ir_node *columns = nn_take(g, table_of(node, grams, grams.length), place, 0);
    return nn_select(g, found, columns, ir_integer(g, WEIR_I64, -1));
}

/* The sorted grams of one length. *first counts those before them, and then these too. */
static gram_list read_grams(onnx_node *node, int length, size_t *first)
{
    onnx_ints pool = onnx_attr_ints(node, "pool_int64s");
    onnx_ints starts = onnx_attr_ints(node, "ngram_counts");
    onnx_ints columns = onnx_attr_ints(node, "ngram_indexes");
    int64_t start = starts.items[length - 1];
    int64_t end = (size_t)length < starts.count ? starts.items[length] : (int64_t)pool.count;
    if (start < 0 || end < start || end > (int64_t)pool.count || (end - start) % length ||
        (size_t)((end - start) / length) > columns.count - *first) {
        onnx_invalid(node, "\"ngram_counts\" does not fit the pool and \"ngram_indexes\"");
        return (gram_list){0};
    }
    gram_list grams = {.count = (end - start) / length, .length = length};
    grams.items = ARENA_ARRAY(node->arena, gram, (size_t)grams.count);
    for (int64_t i = 0; i < grams.count; i++)
        grams.items[i] = (gram){pool.items + start + i * length, length, columns.items[(*first)++]};
    qsort(grams.items, (size_t)grams.count, sizeof(gram), compare_grams);
    return grams;
}

static const expr *output_width(onnx_node *node)
{
    onnx_ints columns = onnx_attr_ints(node, "ngram_indexes");
    int64_t width = 0;
    for (size_t i = 0; i < columns.count; i++) {
        if (columns.items[i] < 0 || columns.items[i] >= INT32_MAX)
            onnx_invalid(node, "\"ngram_indexes\" must hold values from 0 to %d", INT32_MAX - 1);
        else
            width = max_i64(width, columns.items[i] + 1);
    }
    return ir_size(node->graph, width);
}

/* [rows, width]. Runs that are no gram are counted in one spare column, which is cut off. */
static const ir_node *count_grams(onnx_node *node, const ir_node *rows)
{
    ir_graph *g = node->graph;
    int64_t shortest = onnx_attr_required(node, "min_gram_length", 1, LONGEST_GRAM);
    int64_t longest = onnx_attr_required(node, "max_gram_length", shortest, LONGEST_GRAM);
    int64_t skips = onnx_attr_required(node, "max_skip_count", 0, INT32_MAX);
    longest = min_i64(longest, (int64_t)onnx_attr_ints(node, "ngram_counts").count);
    const expr *width = output_width(node);
    const expr *room[] = {rows->dims[0], expr_offset(g->exprs, width, 1)};
    const ir_node *counts = ir_broadcast(g, ir_scalar(g, WEIR_F32, 0), 2, room);
    size_t first = 0;
    for (int length = 1; length <= longest && !ir_failed(g); length++) {
        gram_list grams = read_grams(node, length, &first);
        if (length < shortest || !grams.count)
            continue;
        const ir_node *columns = find_columns(node, rows, grams, length > 1 ? skips + 1 : 1);
        columns = nn_merge_axes(g, columns, 1, 2);
        const ir_node *ones = nn_broadcast_like(g, ir_scalar(g, WEIR_F32, 1), columns);
        counts = ir_scatter(g, counts, columns, ones, 1, IR_ADD);
    }
    return nn_slice_axis(g, counts, 1, ir_size(g, 0), width, 1);
}

static void import_tf_idf(onnx_node *node)
{
    enum { TF, IDF, TFIDF };
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    int mode = onnx_attr_choice(node, "mode", "TF IDF TFIDF");
    const onnx_attribute *weights = onnx_attr(node, "weights", ONNX_FLOATS);
    if (!onnx_attr_ints(node, "pool_int64s").count)
        onnx_unsupported(node, "a pool of strings is not supported");
    if (!onnx_has_rank(node, x, "the input", 0, 2))
        return;
    const ir_node *rows = nn_unsqueeze(g, ir_cast(g, x, WEIR_I64), nn_axis_range(0, 2 - x->rank));
    const ir_node *y = count_grams(node, rows);
    if (mode == IDF)
        y = nn_with_scalar(g, IR_MIN, y, 1);
    if (mode != TF && weights && weights->floats.count && !ir_failed(g)) {
        int64_t width = y->dims[1]->value; /* As in ONNX Runtime, a weight is a column's. */
        if ((int64_t)weights->floats.count < width)
            onnx_has_count(node, weights->floats.count, "weights", (size_t)width);
        else
            y = nn_binary(g, IR_MUL, y, ir_const(g, WEIR_F32, 1, &width, weights->floats.items));
    }
    onnx_output(node, 0, x->rank < 2 ? nn_squeeze(g, y, 1) : y);
}

const onnx_op onnx_ngram_ops[] = {
    {"TfIdfVectorizer", 9, {1, 1}, .import = import_tf_idf},
    {0},
};
