/* Matrix products: MatMul, Gemm and Einsum. */
#include "frontend/onnx/node.h"

#include <math.h>
#include <string.h>

static void import_matmul(onnx_node *node)
{
    onnx_output(node, 0, nn_matmul(node->graph, onnx_input(node, 0), onnx_input(node, 1)));
}

static const ir_node *scaled(ir_graph *g, const ir_node *x, weir_dtype dtype, float factor)
{
    x = ir_cast(g, x, dtype);
    return factor == 1 ? x : nn_with_scalar(g, IR_MUL, x, factor);
}

static void import_gemm(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *a = onnx_input(node, 0), *b = onnx_input(node, 1), *c = onnx_input(node, 2);
    onnx_attr_ignore(node, "broadcast");
    bool any_rank = node->opset >= 29;
    if (!onnx_has_rank(node, a, "A", any_rank ? 1 : 2, any_rank ? WEIR_MAX_RANK : 2) ||
        !onnx_has_rank(node, b, "B", 2, 2))
        return;
    if (onnx_attr_flag(node, "transA", false) && a->rank > 1)
        a = nn_move_axis(g, a, a->rank - 2, a->rank - 1);
    if (onnx_attr_flag(node, "transB", false))
        b = nn_move_axis(g, b, 0, 1);
    float alpha = onnx_attr_float(node, "alpha", 1), beta = onnx_attr_float(node, "beta", 1);
    bool has_fractions = alpha != truncf(alpha) || beta != truncf(beta);
    weir_dtype dtype = dtype_is_integer(a->dtype) && has_fractions ? WEIR_F64 : a->dtype;
    const ir_node *y = scaled(g, nn_matmul(g, a, b), dtype, alpha);
    if (c && beta != 0)
        y = ir_binary(g, IR_ADD, y, nn_broadcast_like(g, scaled(g, c, dtype, beta), y));
    onnx_output(node, 0, ir_cast(g, y, a->dtype));
}

/* The chosen matrices are read in place, as the sums need them. */
static const ir_node *grouped_matmul(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *weights = onnx_input(node, 1), *groups = onnx_input(node, 2);
    int inner = onnx_attr_flag(node, "transB", false) ? 3 : 2;
    if (!onnx_has_rank(node, x, "the input", 2, 2) ||
        !onnx_has_rank(node, weights, "the weights", 3, 3) ||
        !onnx_has_rank(node, groups, "\"group_indices\"", 2, 2))
        return x;
    const expr *dims[] = {groups->dims[0], weights->dims[inner - 1]};
    x = nn_unsqueeze(g, onnx_with_dims(node, x, "the input", 2, dims), 1u << 1 | 1u << (5 - inner));
    const ir_node *chosen = nn_widen(g, nn_take(g, weights, groups, 0));
    const ir_node *y = ir_reduce(g, nn_binary(g, IR_MUL, chosen, x), IR_ADD, 1u << inner);
    const ir_node *bias = onnx_input(node, 3);
    return bias ? ir_binary(g, IR_ADD, y, nn_widen(g, nn_take(g, bias, groups, 0))) : y;
}

/* ---- Einsum ------------------------------------------------------------------------------- */

/* A label is a number: first the axes that "..." may stand for, then the letters in ASCII order. */
enum { FIRST_LETTER = WEIR_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };

typedef struct labels {
    int count;
    int items[WEIR_MAX_RANK];
} labels;

typedef struct term {
    const ir_node *value;
    labels axes;
} term;

static int find_label(const labels *list, int label)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == label)
            return i;
    return -1;
}

static void add_label(ir_graph *g, labels *list, int label)
{
    if (nn_rank_fits(g, list->count + 1))
        list->items[list->count++] = label;
}

static int letter_label(char c)
{
    return c >= 'A' && c <= 'Z'   ? FIRST_LETTER + c - 'A'
           : c >= 'a' && c <= 'z' ? FIRST_LETTER + 26 + c - 'a'
                                  : -1;
}

static int count_letters(const char *text, size_t length)
{
    int count = 0;
    for (size_t i = 0; i < length && count <= WEIR_MAX_RANK; i++)
        count += letter_label(text[i]) >= 0;
    return count;
}

static labels parse_labels(onnx_node *node, const char *text, size_t length, int ellipsis_rank)
{
    ir_graph *g = node->graph;
    labels list = {0};
    for (size_t i = 0; i < length && !ir_failed(g); i++) {
        if (strncmp(text + i, "...", 3) == 0) {
            for (int back = ellipsis_rank; back > 0; back--)
                add_label(g, &list, FIRST_LETTER - back);
            i += 2;
        } else if (letter_label(text[i]) >= 0) {
            add_label(g, &list, letter_label(text[i]));
        } else if (text[i] != ' ') {
            onnx_invalid(node, "\"equation\" has a stray character in \"%.*s\"", (int)length, text);
        }
    }
    return list;
}

/* Transposes, so that the term's axes are in the order of `wanted`. */
static const ir_node *arrange(ir_graph *g, const term *t, const labels *wanted)
{
    int perm[WEIR_MAX_RANK];
    for (int i = 0; i < wanted->count; i++)
        perm[i] = find_label(&t->axes, wanted->items[i]);
    return ir_failed(g) ? t->value : ir_transpose(g, t->value, perm);
}

/* A label that a term repeats takes the diagonal of those axes. */
static term take_diagonals(ir_graph *g, term t)
{
    for (int second = t.axes.count - 1; second > 0 && !ir_failed(g); second--) {
        int first = find_label(&t.axes, t.axes.items[second]);
        if (first == second)
            continue;
        const expr *size = t.value->dims[first];
        ir_require(g, IR_EQUAL, size, t.value->dims[second], "a diagonal has sides {a} and {b}");
        const ir_node *flat = nn_merge_axes(g, nn_move_axis(g, t.value, second, first), first, 2);
        const ir_node *step = nn_size_value(g, WEIR_I64, expr_offset(g->exprs, size, 1));
        t.value = nn_take(g, flat, nn_binary(g, IR_MUL, ir_iota(g, size), step), first);
        t.axes.count--;
        for (int i = second; i < t.axes.count; i++)
            t.axes.items[i] = t.axes.items[i + 1];
    }
    return t;
}

/* Sums over the labels that only this term still has. `uses` counts terms and the output. */
static term sum_unused(ir_graph *g, const term *t, const int *uses)
{
    term result = {0};
    uint32_t axes = 0;
    for (int i = 0; i < t->axes.count; i++) {
        if (uses[t->axes.items[i]] > 1)
            add_label(g, &result.axes, t->axes.items[i]);
        else
            axes |= 1u << i;
    }
    result.value = ir_reduce(g, t->value, IR_ADD, axes);
    return result;
}

/* The term as [batch..., first..., second...], broadcast to the labels' sizes. */
static const ir_node *as_matrices(ir_graph *g, const term *t, const labels *batch,
                                  const labels *first, const labels *second,
                                  const expr *const *sizes)
{
    labels order = *batch;
    for (int i = 0; i < first->count + second->count; i++)
        add_label(g, &order, i < first->count ? first->items[i] : second->items[i - first->count]);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < order.count; i++)
        dims[i] = sizes[order.items[i]];
    const ir_node *x = ir_broadcast(g, arrange(g, t, &order), order.count, dims);
    x = nn_merge_axes(g, x, batch->count + first->count, second->count);
    return nn_merge_axes(g, x, batch->count, first->count);
}

static term contract(ir_graph *g, const term *a, const term *b, int *uses, const expr *const *sizes)
{
    labels batch = {0}, rows = {0}, inner = {0}, columns = {0};
    for (int i = 0; i < a->axes.count; i++) {
        int label = a->axes.items[i];
        bool shared = find_label(&b->axes, label) >= 0;
        add_label(g, !shared ? &rows : --uses[label] > 1 ? &batch : &inner, label);
    }
    for (int i = 0; i < b->axes.count; i++)
        if (find_label(&a->axes, b->axes.items[i]) < 0)
            add_label(g, &columns, b->axes.items[i]);
    const ir_node *left = as_matrices(g, a, &batch, &rows, &inner, sizes);
    const ir_node *right = as_matrices(g, b, &batch, &inner, &columns, sizes);

    term result = {.axes = batch};
    for (int i = 0; i < rows.count + columns.count; i++)
        add_label(g, &result.axes, i < rows.count ? rows.items[i] : columns.items[i - rows.count]);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < result.axes.count; i++)
        dims[i] = sizes[result.axes.items[i]];
    const ir_node *product =
        inner.count ? ir_matmul(g, left, right) : nn_binary(g, IR_MUL, left, right);
    result.value = ir_reshape(g, product, result.axes.count, dims);
    return result;
}

/* Reads a term for each input, and returns the text that follows them. */
static const char *parse_terms(onnx_node *node, const char *text, term *out_terms)
{
    for (int i = 0; i < node->input_count && !ir_failed(node->graph); i++) {
        const ir_node *x = node->inputs[i];
        size_t length = strcspn(text, ",-");
        bool more = text[length] == ',';
        if (!x || more != (i + 1 < node->input_count)) {
            onnx_invalid(node, "\"equation\" must have a term for each of the %d inputs",
                         node->input_count);
            break;
        }
        out_terms[i] =
            (term){x, parse_labels(node, text, length, x->rank - count_letters(text, length))};
        onnx_has_rank(node, x, "an input", out_terms[i].axes.count, out_terms[i].axes.count);
        text += length + more;
    }
    return text;
}

/* Without an arrow, the output has the ellipsis, then each letter that appears just once. */
static labels parse_output(onnx_node *node, const char *text, const int *appearances)
{
    int ellipsis_rank = 0;
    for (int label = 0; label < FIRST_LETTER; label++)
        ellipsis_rank += appearances[label] > 0;
    labels output = {0};
    if (strncmp(text, "->", 2) == 0)
        output = parse_labels(node, text + 2, strlen(text + 2), ellipsis_rank);
    else if (*text)
        onnx_invalid(node, "\"equation\" has a stray character in \"%s\"", text);
    else
        for (int label = 0; label < LABEL_COUNT; label++)
            if (label < FIRST_LETTER ? appearances[label] > 0 : appearances[label] == 1)
                add_label(node->graph, &output, label);
    for (int i = 0; i < output.count; i++)
        if (!appearances[output.items[i]] || find_label(&output, output.items[i]) != i)
            onnx_invalid(
                node, "the output of \"equation\" repeats a letter, or has one that no input has");
    return output;
}

static void import_einsum(onnx_node *node)
{
    ir_graph *g = node->graph;
    term *terms = ARENA_ARRAY(node->arena, term, (size_t)node->input_count);
    const char *rest = parse_terms(node, onnx_attr_string(node, "equation", ""), terms);
    int appearances[LABEL_COUNT] = {0}, uses[LABEL_COUNT] = {0};
    const expr *sizes[LABEL_COUNT] = {0};
    for (int i = 0; i < node->input_count && !ir_failed(g); i++) {
        for (int axis = 0; axis < terms[i].axes.count; axis++)
            appearances[terms[i].axes.items[axis]]++;
        terms[i] = take_diagonals(g, terms[i]);
        for (int axis = 0; axis < terms[i].axes.count && !ir_failed(g); axis++) {
            int label = terms[i].axes.items[axis];
            nn_broadcast_dims(g, &sizes[label], uses[label]++ > 0, &terms[i].value->dims[axis], 1,
                              &sizes[label]);
        }
    }
    labels output = parse_output(node, rest, appearances);
    if (ir_failed(g))
        return;
    for (int i = 0; i < output.count; i++)
        uses[output.items[i]]++;

    term result = sum_unused(g, &terms[0], uses);
    for (int i = 1; i < node->input_count; i++) {
        term next = sum_unused(g, &terms[i], uses);
        result = contract(g, &result, &next, uses, sizes);
    }
    onnx_output(node, 0, arrange(g, &result, &output));
}

/* clang-format off */
const onnx_op onnx_product_ops[] = {
    /* name         since  inputs */
    {"Einsum",        12, {1, ONNX_ANY}, .import = import_einsum},
    {"Gemm",          1,  {2, 3}, .import = import_gemm},
    {"GroupedMatMul", 29, {3, 4}, onnx_import_formula, .formula = grouped_matmul},
    {"MatMul",        1,  {2, 2}, .import = import_matmul},
    {0},
};
/* clang-format on */
