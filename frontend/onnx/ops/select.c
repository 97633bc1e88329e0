/* Operators that the runtime's built-in functions compute: sorting, suppression and the like. */
#include "frontend/onnx/node.h"
#include "ir/nn_select.h"

/* The results are always sorted, which `sorted = 0` allows. */
static void import_top_k(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    int axis = onnx_attr_axis(node, -1, x->rank);
    bool largest = onnx_attr_flag(node, "largest", true);
    onnx_attr_ignore(node, "sorted");
    const expr *k = node->opset < 10
                        ? ir_size(g, onnx_attr_required(node, "k", 0, INT64_MAX))
                        : onnx_dim_from(node, onnx_integer(node, onnx_input(node, 1)), "k");
    const ir_node *places = nn_top_k(g, x, axis, k, largest);
    onnx_output(node, 0, ir_gather(g, x, places, axis));
    onnx_output(node, 1, places);
}

/* The low corners, then the high ones: of a centre and size, or of any two opposite corners. */
static const ir_node *order_corners(ir_graph *g, const ir_node *boxes, bool is_centred)
{
    const expr *two = ir_size(g, 2);
    const ir_node *a = nn_slice_axis(g, boxes, 2, ir_size(g, 0), two, 1);
    const ir_node *b = nn_slice_axis(g, boxes, 2, two, two, 1), *corners[2];
    if (is_centred)
        b = nn_with_scalar(g, IR_MUL, b, 0.5);
    corners[0] = ir_binary(g, is_centred ? IR_SUB : IR_MIN, a, b);
    corners[1] = ir_binary(g, is_centred ? IR_ADD : IR_MAX, a, b);
    return ir_concat(g, corners, 2, 2);
}

static void import_non_max_suppression(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *boxes = onnx_input(node, 0);
    bool is_centred = onnx_attr_flag(node, "center_point_box", false);
    if (!onnx_has_rank(node, boxes, "boxes", 3, 3))
        return;
    ir_require(g, IR_EQUAL, boxes->dims[2], ir_size(g, 4), "a box has {a} coordinates, not 4");
    nn_boxes problem = {.boxes = order_corners(g, nn_widen(g, boxes), is_centred),
                        .scores = onnx_input(node, 1),
                        .least_score = onnx_input(node, 4)};
    problem.limit = onnx_input(node, 2) ? onnx_input(node, 2) : ir_integer(g, WEIR_I64, 0);
    problem.most_overlap = onnx_input(node, 3) ? onnx_input(node, 3) : ir_scalar(g, WEIR_F32, 0);
    onnx_output(node, 0, nn_list_boxes(g, &problem));
}

static void import_unique(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    int axis = 0;
    if (onnx_attr(node, "axis", ONNX_INT))
        axis = onnx_attr_axis(node, 0, x->rank);
    else
        x = nn_merge_axes(g, x, 0, x->rank);
    nn_distinct found = nn_unique(g, x, axis, onnx_attr_flag(node, "sorted", true));
    onnx_output(node, 0, nn_take(g, x, found.firsts, axis));
    onnx_output(node, 1, found.firsts);
    onnx_output(node, 2, found.groups);
    onnx_output(node, 3, found.counts);
}

static void import_det(onnx_node *node)
{
    onnx_output(node, 0, nn_determinant(node->graph, onnx_input(node, 0)));
}

const onnx_op onnx_select_ops[] = {
    {"Det", 11, {1, 1}, .import = import_det},
    {"NonMaxSuppression", 10, {2, 5}, .import = import_non_max_suppression},
    {"TopK", 1, {1, 1}, .import = import_top_k},
    {"TopK", 10, {2, 2}, .import = import_top_k},
    {"Unique", 11, {1, 1}, .import = import_unique},
    {0},
};
