/* Prints a graph as IR text. Nothing in the text depends on the ids of nodes or expressions, so
 * equal graphs print alike. */
#include "ir/text/literal.h"
#include "ir/text/printer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 32 }; /* elements of a constant; more go in base 64 */

static void put(printer *p, const char *text)
{
    buffer_append(&p->line, text, strlen(text));
}

static void note_line(printer *p)
{
    if (p->listed && p->subject)
        p->listed[p->subject->id].line = p->out->size;
    p->subject = NULL;
}

static void end_line(printer *p)
{
    note_line(p);
    buffer_printf(p->out, "%*s%.*s\n", 4 * p->depth, "", (int)p->line.size, buffer_text(&p->line));
    p->line.size = 0;
}

static void state_origin(printer *p, const char *origin)
{
    bool same = origin && p->origin ? !strcmp(origin, p->origin) : origin == p->origin;
    if (p->style == IR_PRINT_BRIEF || (same && p->stated_origin))
        return;
    buffer_printf(p->out, "%*sorigin %s\n", 4 * p->depth, "",
                  origin ? printer_quoted(p, origin) : "none");
    p->origin = origin;
    p->stated_origin = true;
}

static void put_sizes(printer *p, const expr *const *sizes, int count)
{
    put(p, "[");
    for (int i = 0; i < count; i++)
        buffer_printf(&p->line, "%s%s", i ? ", " : "", printer_size(p, sizes[i]));
    put(p, "]");
}

static void put_integers(printer *p, const int64_t *integers, int count)
{
    put(p, "[");
    for (int i = 0; i < count; i++)
        buffer_printf(&p->line, "%s%" PRId64, i ? ", " : "", integers[i]);
    put(p, "]");
}

static void put_axes(printer *p, uint32_t axes)
{
    int64_t list[WEIR_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < WEIR_MAX_RANK; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    put_integers(p, list, count);
}

static void put_type(printer *p, const ir_node *node)
{
    put(p, weir_dtype_name(node->dtype));
    if (node->rank)
        put_sizes(p, node->dims, node->rank);
}

/* ---- Values ------------------------------------------------------------------------------- */

static const char *name_value(printer *p, const ir_node *node)
{
    const char *name = arena_printf(p->arena, "%%%zu", p->value_count++);
    if (node)
        p->values[node->id] = name;
    return name;
}

static void put_values(printer *p, const ir_node *const *values, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(&p->line, "%s%s", i ? ", " : "", p->values[values[i]->id]);
}

static size_t fixed_element_count(const ir_node *node)
{
    size_t count = 1;
    for (int axis = 0; axis < node->rank; axis++)
        count *= (size_t)node->dims[axis]->value;
    return count;
}

/* False, having written nothing, if they belong in base 64. */
static bool put_elements(printer *p, weir_dtype dtype, const char *data, size_t count)
{
    size_t start = p->line.size;
    bool listed = count <= MOST_LISTED;
    for (size_t i = 0; i < count && listed; i++) {
        put(p, i ? ", " : "");
        listed = write_element(&p->line, dtype, data + i * dtype_size(dtype));
    }
    if (!listed)
        p->line.size = start;
    return listed;
}

static void print_constant(printer *p, const ir_node *node)
{
    size_t count = fixed_element_count(node), size = dtype_size(node->dtype);
    put_type(p, node);
    put(p, "(");
    bool listed = put_elements(p, node->dtype, node->data, count);
    end_line(p);

    /* The bytes go straight to the output, in place of that line's end. */
    p->out->bytes[--p->out->size] = '\0';
    if (!listed && p->style == IR_PRINT_BRIEF)
        buffer_printf(p->out, "...");
    else if (!listed)
        write_bytes(p->out, node->data, count * size);
    buffer_printf(p->out, ")\n");
}

static void put_conv_options(printer *p, const ir_node *node)
{
    static const char *const labels[] = {"stride", "dilation", "input_dilation", "low", "high"};
    int spatial = node->rank - 2;
    for (int option = 0; option < 5; option++) {
        int64_t integers[IR_MAX_SPATIAL];
        const expr *sizes[IR_MAX_SPATIAL];
        bool is_default = true, is_padding = option >= 3;
        for (int i = 0; i < spatial; i++) {
            const ir_conv_axis *axis = &node->product.axes[i];
            integers[i] = option == 0   ? axis->stride
                          : option == 1 ? axis->dilation
                                        : axis->input_dilation;
            sizes[i] = option == 3 ? axis->low : axis->high;
            is_default = is_default && (is_padding ? expr_is(sizes[i], 0) : integers[i] == 1);
        }
        if (is_default)
            continue;
        buffer_printf(&p->line, ", %s = ", labels[option]);
        if (is_padding)
            put_sizes(p, sizes, spatial);
        else
            put_integers(p, integers, spatial);
    }
    if (node->product.groups != 1)
        buffer_printf(&p->line, ", groups = %" PRId64, node->product.groups);
}

static void put_next_sizes(printer *p, const expr *const *sizes, int count)
{
    put(p, ", ");
    put_sizes(p, sizes, count);
}

static void put_attributes(printer *p, const ir_node *node)
{
    int rank = node->rank;
    switch (node->op) {
    case IR_IOTA:
        put(p, printer_size(p, node->dims[0]));
        break;
    case IR_DIMS:
        put_type(p, node);
        for (size_t i = 0; i < fixed_element_count(node); i++)
            buffer_printf(&p->line, ", %s", printer_size(p, node->values[i]));
        break;
    case IR_CAST:
    case IR_BITCAST:
        buffer_printf(&p->line, ", %s", weir_dtype_name(node->dtype));
        break;
    case IR_RESHAPE:
    case IR_BROADCAST:
        put_next_sizes(p, node->dims, rank);
        break;
    case IR_TRANSPOSE:
        for (int i = 0; i < rank; i++)
            buffer_printf(&p->line, ", %s%d%s", i ? "" : "[", node->perm[i],
                          i + 1 < rank ? "" : "]");
        break;
    case IR_SLICE:
        put_next_sizes(p, node->slice.starts, rank);
        put_next_sizes(p, node->dims, rank);
        put(p, ", ");
        put_integers(p, node->slice.steps, rank);
        break;
    case IR_WINDOW:
        buffer_printf(&p->line, ", %d, %" PRId64 ", %" PRId64 ", %" PRId64, node->window.axis,
                      node->dims[rank - 1]->value, node->window.stride, node->window.dilation);
        break;
    case IR_PAD:
        put_next_sizes(p, node->pad.low, rank);
        put_next_sizes(p, node->pad.high, rank);
        break;
    case IR_CONCAT:
    case IR_GATHER:
        buffer_printf(&p->line, "%s, %d", node->op == IR_CONCAT ? "]" : "", node->axis);
        break;
    case IR_REDUCE:
        buffer_printf(&p->line, ", %s, ", ir_op_name(node->reduce.combine));
        put_axes(p, node->reduce.axes);
        break;
    case IR_SCATTER:
    case IR_ARGREDUCE:
    case IR_CUMULATE:
        buffer_printf(&p->line, ", %s, %d%s", ir_op_name(node->along.combine), node->along.axis,
                      node->op == IR_ARGREDUCE && node->along.last ? ", last" : "");
        break;
    case IR_CONV:
    case IR_MATMUL:
        if (node->op == IR_CONV)
            put_conv_options(p, node);
        if (node->product.panel)
            buffer_printf(&p->line, ", packed = %s", printer_size(p, node->dims[rank - 1]));
        if (node->product.widens)
            buffer_printf(&p->line, ", widens");
        if (node->product.codes.bits)
            buffer_printf(&p->line, ", bits = %d", node->product.codes.bits);
        break;
    default:
        break;
    }
}

static void print_operation(printer *p, const ir_node *node)
{
    buffer_printf(&p->line, "%s = ", name_value(p, node));
    if (node->op == IR_CONST) {
        print_constant(p, node);
        return;
    }
    buffer_printf(&p->line, "%s(%s", ir_op_name(node->op), node->op == IR_CONCAT ? "[" : "");
    put_values(p, node->inputs, node->input_count);
    put_attributes(p, node);
    put(p, ")  # ");
    put_type(p, node);
    end_line(p);
}

/* ---- Calls -------------------------------------------------------------------------------- */

static void put_texts(printer *p, const weir_array *value)
{
    const char *first = value->data, *end = first + ir_attribute_bytes(value);
    put(p, value->rank ? "[" : "");
    for (const char *text = first; text < end; text += strlen(text) + 1)
        buffer_printf(&p->line, "%s%s", text > first ? ", " : "", printer_quoted(p, text));
    put(p, value->rank ? "]" : "");
}

static void put_literal(printer *p, const weir_array *value)
{
    size_t size = ir_attribute_bytes(value);
    put(p, weir_dtype_name(value->dtype));
    if (value->rank)
        put_integers(p, value->dims, value->rank);
    put(p, "(");
    if (!put_elements(p, value->dtype, value->data, size / dtype_size(value->dtype)))
        write_bytes(&p->line, value->data, size);
    put(p, ")");
}

static void print_call(printer *p, const ir_node *node)
{
    const ir_callee *callee = node->call.callee;
    int count = node->call.result_count;
    for (int i = 0; i < count; i++)
        buffer_printf(&p->line, "%s%s", name_value(p, ir_result(p->g, node, i)),
                      i + 1 < count ? ", " : " = ");
    buffer_printf(&p->line, "call(%s, %s, [", printer_quoted(p, callee->domain),
                  printer_quoted(p, callee->name));
    put_values(p, node->inputs, node->input_count);
    for (int i = 0; i < count; i++) {
        put(p, i ? ", " : "], [");
        put_type(p, ir_result(p->g, node, i));
    }
    put(p, "]");
    for (size_t i = 0; i < callee->attribute_count; i++) {
        const weir_attribute *a = &callee->attributes[i];
        buffer_printf(&p->line, ", %s = ", printer_name(p, a->name));
        (a->value.dtype == WEIR_TEXT ? put_texts : put_literal)(p, &a->value);
    }
    put(p, ")");
    end_line(p);
}

/* ---- Regions ------------------------------------------------------------------------------ */

static void print_region(printer *p, const ir_region *region);

static bool defines(const printer *p, const ir_node *control, const expr *dim)
{
    return dim->kind == EXPR_SYMBOL && ir_symbol_definition(p->g, dim) == control;
}

static uint32_t defined_axes(const printer *p, const ir_node *control, const ir_node *node)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < node->rank; axis++)
        axes |= (uint32_t)defines(p, control, node->dims[axis]) << axis;
    return axes;
}

/* Names the symbols that `control` puts in the dims of a `carried` or `result` node. */
static void name_dims(printer *p, const ir_node *control, const ir_node *node)
{
    for (int axis = 0; axis < node->rank; axis++)
        if (defines(p, control, node->dims[axis]) && !map_get_pointer(&p->sizes, node->dims[axis]))
            printer_define_size(p, node->dims[axis],
                                arena_printf(p->arena, "dim(%s, %d)", p->values[node->id], axis));
}

/* From after the opening brace. Names that it gives to sizes end with it. */
static void print_block(printer *p, const ir_node *control, int side, size_t outer_sizes,
                        const ir_node *const *yielded, int count)
{
    end_line(p);
    p->depth++;
    for (int i = 0; control->op == IR_LOOP && i < control->control.carried_count; i++)
        name_dims(p, control, control->inputs[i]);
    print_region(p, control->control.regions[side]);
    put(p, "yield ");
    put_values(p, yielded, count);
    end_line(p);
    p->depth--;
    while (p->size_order.count > outer_sizes)
        map_put_pointer(p->arena, &p->sizes, p->size_order.items[--p->size_order.count], NULL);
    put(p, "}");
}

static void print_if(printer *p, const ir_node *node, int count)
{
    buffer_printf(&p->line, "if %s {", p->values[node->inputs[0]->id]);
    print_block(p, node, true, p->size_order.count, node->inputs + 1 + count, count);
    put(p, " else {");
    print_block(p, node, false, p->size_order.count, node->inputs + 1, count);
}

static void print_loop(printer *p, const ir_node *node, int count)
{
    const char *trip_count = printer_size(p, node->control.trip_count);
    size_t outer_sizes = p->size_order.count;
    const char *counter =
        printer_remember_size(p, node->control.regions[0]->iteration, printer_new_size_name(p));
    buffer_printf(&p->line, "loop %s < %s", counter, trip_count);
    for (int i = 0; i < node->control.carried_count; i++) {
        const ir_node *carried = node->inputs[i];
        buffer_printf(&p->line, " %s %s = %s", !i && node->control.conditional ? "while" : "carry",
                      name_value(p, carried), p->values[carried->inputs[0]->id]);
        if (defined_axes(p, node, carried)) {
            put(p, " varying ");
            put_axes(p, defined_axes(p, node, carried));
        }
    }
    put(p, " {");
    print_block(p, node, 0, outer_sizes, node->inputs + node->control.carried_count, count);
}

static void print_control(printer *p, const ir_node *node)
{
    const ir_node_list *results = &p->schedule.nodes[node->id].results;
    int count = node->op == IR_IF ? (node->input_count - 1) / 2
                                  : node->input_count - node->control.carried_count;
    const char **names = ARENA_ARRAY(p->arena, const char *, (size_t)count);
    for (int i = 0; i < count; i++) {
        names[i] = name_value(p, NULL);
        buffer_printf(&p->line, "%s%s", names[i], i + 1 < count ? ", " : " = ");
    }
    (node->op == IR_IF ? print_if : print_loop)(p, node, count);
    end_line(p);
    p->origin = node->origin;

    if (node->op == IR_LOOP && defines(p, node, node->control.iterations_run))
        printer_define_size(p, node->control.iterations_run,
                            arena_printf(p->arena, "iterations(%s)", names[0]));
    for (size_t i = 0; i < results->count; i++) {
        p->values[results->items[i]->id] = names[results->items[i]->index];
        name_dims(p, node, results->items[i]);
    }
}

static void print_bind(printer *p, const ir_node *node)
{
    note_line(p);
    printer_define_size(p, node->symbol,
                        arena_printf(p->arena, "bind(%s, %" PRId64 ", %" PRId64 ")",
                                     p->values[node->inputs[0]->id], node->symbol->low,
                                     node->symbol->high));
}

static void print_checks(printer *p, const ir_check_list *checks)
{
    for (size_t i = 0; i < checks->count; i++) {
        const ir_check *check = checks->items[i];
        state_origin(p, check->origin);
        buffer_printf(&p->line, "check %s", printer_size(p, check->a));
        buffer_printf(&p->line, " %s %s %s",
                      check->relation == IR_EQUAL ? "==" : "<=", printer_size(p, check->b),
                      printer_quoted(p, check->message));
        end_line(p);
    }
}

/* A check comes before the nodes that would ask for it again, so it keeps its own words. */
static void print_region(printer *p, const ir_region *region)
{
    const ir_region_schedule *schedule = ir_schedule_of(&p->schedule, region);
    print_checks(p, &schedule->checks);
    for (size_t i = 0; i < schedule->nodes.count; i++) {
        const ir_node *node = schedule->nodes.items[i];
        if (node->op == IR_INPUT || node->op == IR_CARRIED || node->op == IR_RESULT)
            continue;
        state_origin(p, node->origin);
        p->subject = node;
        if (node->op == IR_BIND)
            print_bind(p, node);
        else if (node->op == IR_IF || node->op == IR_LOOP)
            print_control(p, node);
        else if (node->op == IR_CALL)
            print_call(p, node);
        else
            print_operation(p, node);
        print_checks(p, &p->schedule.nodes[node->id].checks);
    }
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static void print_inputs(printer *p)
{
    map by_name = {0};
    for (size_t i = 0; i < p->g->inputs.count; i++) {
        const ir_node *input = p->g->inputs.items[i];
        const char *name = printer_name(p, input->name);
        const ir_node *namesake = map_get(&by_name, name, strlen(name));
        if (namesake) {
            buffer_printf(&p->line, "%s = %s", name_value(p, namesake), name);
            end_line(p);
        }
        map_put(p->arena, &by_name, name, strlen(name), input);
        p->values[input->id] = name;
        state_origin(p, input->origin);
        p->subject = input;
        buffer_printf(&p->line, "input %s: ", name);
        put_type(p, input);
        end_line(p);
    }
}

/* The parser asks for its slices' checks again, so neither they nor what only they need is shown.
 */
static ir_schedule schedule_what_is_shown(arena *a, const ir_graph *g)
{
    ir_graph *shown = ARENA_COPY(a, ir_graph, g, 1);
    memset(&shown->checks, 0, sizeof shown->checks);
    for (size_t i = 0; i < g->checks.count; i++)
        if (strcmp(g->checks.items[i].message, TEXT_SLICE_CHECK) != 0)
            VEC_PUSH(a, &shown->checks, g->checks.items[i]);
    return ir_schedule_graph(a, shown);
}

static void print_graph(buffer *out, const ir_graph *g, ir_print_style style, ir_listed *listed)
{
    arena *a = arena_new(out->arena);
    printer p = {
        .arena = a, .g = g, .style = style, .out = out, .line = {.arena = a}, .listed = listed};
    p.schedule = schedule_what_is_shown(a, g);
    p.values = ARENA_ARRAY(a, const char *, g->nodes.count);
    buffer_printf(out, "weir %d\n", TEXT_VERSION);
    print_inputs(&p);
    print_region(&p, NULL);

    /* The closing parenthesis shows that the text is whole. */
    buffer_printf(out, "output (");
    for (size_t i = 0; i < g->outputs.count; i++)
        buffer_printf(out, "%s%s = %s", i ? ", " : "", printer_name(&p, g->outputs.items[i].name),
                      p.values[g->outputs.items[i].value->id]);
    buffer_printf(out, ")\n");
    for (size_t id = 0; listed && id < g->nodes.count; id++)
        if (p.values[id])
            listed[id].name = arena_printf(out->arena, "%s", p.values[id]);
    arena_free(a);
}

void ir_print(buffer *out, const ir_graph *g, ir_print_style style)
{
    print_graph(out, g, style, NULL);
}

const ir_listed *ir_print_listed(buffer *out, const ir_graph *g)
{
    ir_listed *listed = ARENA_ARRAY(out->arena, ir_listed, g->nodes.count);
    print_graph(out, g, IR_PRINT_BRIEF, listed);
    return listed;
}
