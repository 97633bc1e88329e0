/* Says what a search has found, and what may have caused it. */
#include "ir/eval.h"
#include "runtime/base/quote.h"
#include "tools/model/debug/search.h"

#include <math.h>
#include <string.h>

enum { MOST_LISTED = 8, MOST_NOTE_BYTES = 2000 };

void finding_add(search *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_printf(&s->finding.text, "  %s\n", arena_printf_v(s->arena, format, arguments));
    va_end(arguments);
}

void search_note(search *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (s->notes.size < MOST_NOTE_BYTES)
        buffer_printf(&s->notes, "%s\n", arena_printf_v(s->arena, format, arguments));
    va_end(arguments);
}

const char *unit_text(const search *s, const unit *u)
{
    return u->origin[0] ? quote_bare(s->arena, u->origin) : "a weight";
}

static void begin(search *s, weir_fault fault, exhibit e, const char *origin, const char *tensor,
                  const char *verdict)
{
    s->finding = (finding){fault, origin, tensor, {.arena = s->arena}, .exhibit = e};
    buffer_printf(&s->finding.text, "%s %s\n", unit_text(s, &(unit){.origin = origin}), verdict);
}

/* ---- What went in ------------------------------------------------------------------------- */

static const char *contents_text(search *s, const weir_tensor *tensor)
{
    census c = census_of(tensor);
    buffer text = {.arena = s->arena};
    buffer_printf(&text, "%s", quote_type(s->arena, tensor));
    if (c.least <= c.most)
        buffer_printf(&text, c.least < c.most ? ", from %.6g to %.6g" : ", all %.6g", c.least,
                      c.most);
    if (c.nan_count)
        buffer_printf(&text, ", but %zu NaN", c.nan_count);
    if (c.infinite_count)
        buffer_printf(&text, ", but %zu infinite", c.infinite_count);
    return text.bytes;
}

/* NULL if it cannot be computed. */
static const weir_tensor *constant_value(arena *a, const ir_node *node)
{
    int64_t dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = node->dims[axis]->value;
    weir_tensor **tensor = tensors_new(a, 1);
    weir_status status = weir_tensor_create(node->dtype, node->rank, dims, tensor);
    if (!status)
        status = ir_evaluate_constant(a, node, weir_tensor_data(*tensor));
    return has_evaluated(status) ? *tensor : NULL;
}

typedef VEC(const ir_name *) name_list;

/* In the file's order. Folding may have left a small weight out of the cut, but not of its unit. */
static name_list constants_of(search *s, const exhibit *e)
{
    name_list names = {0};
    const unit *u = e->unit;
    for (size_t i = 0; i < e->cut->nodes.count; i++) {
        const ir_node *node = e->cut->nodes.items[i];
        const ir_name *name = s->o->nodes[node->id].name;
        if (name && node->constant && (!u->names || name < u->names))
            VEC_PUSH(s->arena, &names, name);
    }
    for (const ir_name *name = u->names; name && name < u->names_end; name++)
        if (name->is_stored)
            VEC_PUSH(s->arena, &names, name);
    return names;
}

static void list_operands(search *s, const exhibit *e)
{
    size_t count = 0;
    for (size_t i = 0; i < e->cut->inputs.count; i++) {
        const ir_node *value = e->cut->inputs.items[i].value;
        if (!value || e->cut->inputs.items[i].is_reference || count++ >= MOST_LISTED)
            continue;
        const unit *infinity = s->taints[value->id].infinity;
        finding_add(s, "reads %s: %s%s", quote_name(s->arena, e->cut->graph->inputs.items[i]->name),
                    contents_text(s, e->feeds[i]),
                    infinity ? arena_printf(s->arena, " since %s", unit_text(s, infinity)) : "");
    }
    name_list constants = constants_of(s, e);
    for (size_t i = 0; i < constants.count && count++ < MOST_LISTED; i++) {
        arena *a = arena_new(s->arena);
        const ir_name *name = constants.items[i];
        const weir_tensor *tensor = constant_value(a, name->value);
        if (tensor)
            finding_add(s, "reads %s %s: %s", name->is_stored ? "weight" : "constant",
                        quote_name(a, name->text), contents_text(s, tensor));
        arena_free(a);
    }
    if (count > MOST_LISTED)
        finding_add(s, "and more");
}

/* Says whether there are any but the last. */
static bool list_units(search *s, const exhibit *e, const char *heading)
{
    unit_list units = {0};
    map seen = {0};
    for (size_t i = 0; i < e->cut->nodes.count; i++) {
        const unit *u = s->o->nodes[e->cut->nodes.items[i]->id].owner;
        if (u && !map_get_pointer(&seen, u)) {
            map_put_pointer(s->arena, &seen, u, u);
            VEC_PUSH(s->arena, &units, u);
        }
    }
    if (units.count == 0 || (units.count == 1 && units.items[0] == e->unit))
        return false;
    finding_add(s, "%s %zu node%s:", heading, units.count, units.count == 1 ? "" : "s");
    for (size_t i = 0; i < units.count; i++) {
        if (i < MOST_LISTED / 2 || i + MOST_LISTED / 2 >= units.count)
            finding_add(s, "  %s", unit_text(s, units.items[i]));
        else if (i == MOST_LISTED / 2)
            finding_add(s, "  ...");
    }
    return true;
}

/* ---- Errors ------------------------------------------------------------------------------- */

/* The innermost node that the message names, which may be in a region. */
static const char *origin_in(const search *s, const char *message)
{
    const ir_graph *g = s->o->graph;
    const char *place = strstr(message, "\n  in "), *longest = "";
    for (size_t i = 0; place && i < g->nodes.count + g->checks.count; i++) {
        const char *origin = i < g->nodes.count ? g->nodes.items[i]->origin
                                                : g->checks.items[i - g->nodes.count].origin;
        if (!origin || strlen(origin) <= strlen(longest))
            continue;
        const char *quoted = quote_bare(s->arena, origin);
        if (!strncmp(place + strlen("\n  in "), quoted, strlen(quoted)))
            longest = origin;
    }
    return longest;
}

void find_error(search *s, exhibit e, weir_status error)
{
    const char *message = weir_status_message(error), *origin = origin_in(s, message);
    if (!origin[0])
        origin = e.unit ? e.unit->origin : "the model";
    begin(s, WEIR_FAULT_ERROR, e, origin, "", "fails");
    const char *place = strstr(message, "\n  in ");
    for (const char *line = message, *end = place ? place : strchr(line, 0); line < end;) {
        int length = (int)strcspn(line, "\n");
        finding_add(s, "%s", quote_bare(s->arena, arena_printf(s->arena, "%.*s", length, line)));
        line += length + 1;
    }
    if (!e.cut)
        return;
    list_units(s, &e, "only when it is compiled with all of");
    list_operands(s, &e);
}

/* ---- NaNs --------------------------------------------------------------------------------- */

static bool holds_nan(search *s, const ir_node *node)
{
    if (!node || !node->constant || dtype_is_integer(node->dtype) || node->dtype == WEIR_BOOL)
        return false;
    arena *a = arena_new(s->arena);
    const weir_tensor *tensor = constant_value(a, node);
    bool holds = tensor && census_of(tensor).nan_count;
    arena_free(a);
    return holds;
}

/* The node that made a NaN while the model was being read, if that is what the exhibit meets. Small
 * constants fold into others, which have no name and no trace of their parts. */
static const ir_name *find_constant_nan(search *s, const exhibit *e)
{
    name_list names = constants_of(s, e);
    for (size_t i = 0; i < names.count; i++)
        if (names.items[i]->is_stored && holds_nan(s, names.items[i]->value))
            return NULL;
    bool meets_one = false;
    for (size_t i = 0; i < e->cut->nodes.count && !meets_one; i++) {
        const ir_node *node = e->cut->nodes.items[i];
        meets_one = (node->op == IR_CONST || s->o->nodes[node->id].name) && holds_nan(s, node);
    }
    const ir_graph *g = s->o->graph;
    const ir_name *end = e->unit->names ? e->unit->names : g->names.items + g->names.count;
    for (const ir_name *name = g->names.items; meets_one && name < end; name++)
        if (holds_nan(s, name->value))
            return name->origin ? name : NULL;
    return NULL;
}

/* Zeros in place of the NaNs, so that the case fails for as long as it makes them. */
static void clear_nans(weir_tensor *tensor, box *out_places)
{
    size_t size = dtype_size(weir_tensor_dtype(tensor));
    for (size_t i = 0; i < weir_tensor_byte_count(tensor) / size; i++) {
        if (isnan(tensor_element(tensor, i))) {
            box_add(out_places, tensor, i);
            memset((char *)weir_tensor_data(tensor) + i * size, 0, size);
        }
    }
}

weir_status find_nan(search *s, exhibit e, const char *reached)
{
    weir_tensor **outputs;
    weir_program *program = NULL;
    TRY(run_compiled(s->arena, s, e.cut->graph, &s->cut_options, &program, e.feeds, &outputs));
    const product_list *products = &e.unit->products;
    size_t index = 0;
    box places = {0};
    for (size_t i = 0; i < products->count; i++) {
        box found = {0};
        clear_nans(outputs[i], &found);
        if (found.count && (!places.count || products->items[index].value->constant)) {
            places = found;
            index = i;
        }
    }
    const char *name = products->items[index].name;
    const ir_name *constant = find_constant_nan(s, &e);
    begin(s, WEIR_FAULT_NAN, e, constant ? constant->origin : e.unit->origin,
          constant ? constant->text : name, "is the first to give NaN");
    s->finding.expected = outputs;
    if (constant)
        finding_add(s, "in the constant %s, which first meets the inputs in %s",
                    quote_name(s->arena, constant->text), unit_text(s, e.unit));
    finding_add(s, "%s: %s has %zu NaN, within %s",
                name[0] ? quote_name(s->arena, name) : "its result",
                quote_type(s->arena, outputs[index]), places.count,
                box_text(s->arena, &places, outputs[index]));
    list_operands(s, &e);
    TRY(search_inside(s));
    if (reached && strcmp(reached, s->finding.tensor) != 0)
        finding_add(s, "it spreads to %s", quote_name(s->arena, reached));
    return NULL;
}

/* ---- Departures --------------------------------------------------------------------------- */

static void describe_gap(search *s, const char *name, const weir_tensor *got,
                         const weir_tensor *expected)
{
    arena *a = s->arena;
    double tolerance = search_tolerance(s, s->finding.exhibit.cut->graph, expected);
    gap g = gap_between(got, expected, tolerance);
    name = name[0] ? quote_name(a, name) : "its result";
    if (g.is_misfit) {
        finding_add(s, "%s is %s, but should be %s", name, quote_type(a, got),
                    quote_type(a, expected));
        return;
    }
    box worst = {0};
    box_add(&worst, got, g.worst);
    finding_add(s, "%s: %s has %zu wrong, within %s", name, quote_type(a, got), g.wrong.count,
                box_text(a, &g.wrong, got));
    finding_add(s, "the worst is at %s: got %.9g, expected %.9g", box_text(a, &worst, got),
                tensor_element(got, g.worst), tensor_element(expected, g.worst));
    if (!g.is_infinite && dtype_is_float(weir_tensor_dtype(got)))
        finding_add(s, "that is %.2g of the largest magnitude, and the tolerance is %.2g", g.error,
                    tolerance);
}

void find_departure(search *s, weir_fault fault, exhibit e, const product *p,
                    const weir_tensor *got, weir_tensor *const *expected, size_t index)
{
    const unit *owner = s->o->nodes[p->value->id].owner;
    begin(s, fault, e, (fault == WEIR_FAULT_FUSION && owner ? owner : e.unit)->origin, p->name,
          fault == WEIR_FAULT_REFERENCE   ? "departs from the reference"
          : fault == WEIR_FAULT_EVALUATOR ? "departs from the evaluator"
                                          : "is right by itself, but wrong when fused");
    s->finding.expected = tensors_new(s->arena, e.cut->graph->outputs.count);
    for (size_t i = 0; i < e.cut->graph->outputs.count; i++)
        tensor_put(&s->finding.expected[i], expected[i]);
    describe_gap(s, p->name, got, expected[index]);
    if (fault == WEIR_FAULT_FUSION)
        list_units(s, &e, "the fault needs all of");
    if (fault == WEIR_FAULT_REFERENCE &&
        list_units(s, &e, "for want of references between them, the cause may be in any of"))
        return;
    list_operands(s, &e);
}

void find_drift(search *s, exhibit e, const product *p, const weir_tensor *got)
{
    const unit *u = s->largest[1].unit ? s->largest[1].unit : e.unit;
    begin(s, WEIR_FAULT_REFERENCE, e, u->origin, u == e.unit ? p->name : s->largest[1].tensor,
          "departs most from the reference, though within the tolerance");
    finding_add(
        s, "by %.2g, and such errors add up to more than rounding explains:", s->largest[1].error);
    s->finding.expected = tensors_new(s->arena, 1);
    tensor_put(s->finding.expected, p->reference);
    describe_gap(s, p->name, got, p->reference);
}
