/* Checks a node's inputs, and parses its attributes as MXNet does. */
#include "frontend/mxnet/node.h"

#include "runtime/files/params.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

bool mx_has_rank(mx_node *node, const ir_node *x, const char *what, int low, int high)
{
    const char *bound = low == high ? "" : x->rank < low ? "at least " : "at most ";
    if (x->rank < low || x->rank > high)
        mx_invalid(node, "%s is %s, but must have rank %s%d", what, ir_type_text(node->graph, x),
                   bound, x->rank < low ? low : high);
    return !ir_failed(node->graph);
}

bool mx_has_count(mx_node *node, size_t count, const char *what, size_t expected)
{
    if (count != expected)
        mx_invalid(node, "\"%s\" has %zu entries, but must have %zu", what, count, expected);
    return !ir_failed(node->graph);
}

const ir_node *mx_with_dims(mx_node *node, const ir_node *x, const char *what, int rank,
                            const expr *const *dims)
{
    if (!mx_has_rank(node, x, what, rank, rank))
        return x;
    for (int axis = 0; axis < rank; axis++)
        ir_require(node->graph, IR_EQUAL, x->dims[axis], dims[axis],
                   "%s has size {a} along axis %d, but must have {b}", what, axis);
    return ir_reshape(node->graph, x, rank, dims);
}

/* ---- Attributes --------------------------------------------------------------------------- */

/* Which of the space-separated `words` this is; -1 if none. */
static int find_word(const char *words, const char *word)
{
    for (int index = 0; *words; index++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

const char *mx_attr(mx_node *node, const char *name)
{
    const mx_record *record = node->record;
    for (size_t i = 0; i < record->attributes.count; i++) {
        const mx_attribute *attribute = &record->attributes.items[i];
        if (strcmp(attribute->name, name) == 0) {
            node->attribute_was_read[i] = true;
            return strcmp(attribute->value, "None") == 0 ? NULL : attribute->value;
        }
    }
    return NULL;
}

static void refuse_value(mx_node *node, const char *name, const char *expected)
{
    const char *text = mx_attr(node, name);
    if (text)
        ir_fail(node->graph, WEIR_BAD_FILE, "attribute \"%s\" is \"%.80s\", but must be %s", name,
                text, expected);
    else
        ir_fail(node->graph, WEIR_BAD_FILE, "attribute \"%s\" is missing", name);
}

/* Moves `*text` past a number as Python 2 or 3 prints it, or "None", which gives NaN. */
static bool take_number(const char **text, double *out_value)
{
    if (strncmp(*text, "None", 4) == 0) {
        *text += 4;
        *out_value = NAN;
        return true;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        arena_exhausted();
    char *end;
    *out_value = strtod_l(*text, &end, plain);
    freelocale(plain);
    bool found = end != *text;
    *text = end + (*end == 'L');
    return found;
}

mx_floats mx_attr_floats(mx_node *node, const char *name)
{
    const char *text = mx_attr(node, name);
    if (!text)
        return (mx_floats){0};
    VEC(double) values = {0};
    text += strspn(text, SPACES);
    bool has_brackets = *text == '(' || *text == '[', is_valid = true;
    text += has_brackets;
    text += strspn(text, SPACES);
    while (is_valid && *text && *text != ')' && *text != ']') {
        double value;
        is_valid = take_number(&text, &value);
        VEC_PUSH(node->arena, &values, value);
        text += strspn(text, SPACES);
        is_valid &= strchr(",)]", *text) != NULL;
        text += *text == ',';
        text += strspn(text, SPACES);
    }
    if (is_valid && has_brackets == (*text != 0) && (!*text || !text[1 + strspn(text + 1, SPACES)]))
        return (mx_floats){values.items, values.count};
    refuse_value(node, name, "a number, or a list of them");
    return (mx_floats){0};
}

mx_ints mx_attr_ints(mx_node *node, const char *name)
{
    mx_floats values = mx_attr_floats(node, name);
    int64_t *items = ARENA_ARRAY(node->arena, int64_t, values.count);
    for (size_t i = 0; i < values.count; i++) {
        double value = values.items[i];
        if (!isnan(value) && value != floor(value))
            refuse_value(node, name, "whole");
        items[i] = isnan(value) ? MX_NONE : (int64_t)fmax(fmin(value, 0x1p53), -0x1p53);
    }
    return (mx_ints){items, values.count};
}

mx_ints mx_attr_axes(mx_node *node, const char *name)
{
    mx_ints list = mx_attr_ints(node, name);
    return nn_rank_fits(node->graph, (int64_t)list.count) ? list : (mx_ints){0};
}

double mx_attr_float(mx_node *node, const char *name, double otherwise)
{
    int truth = mx_attr(node, name) ? find_word("False True", mx_attr(node, name)) : -1;
    if (truth >= 0)
        return truth;
    mx_floats values = mx_attr_floats(node, name);
    if (values.count != 1 && mx_attr(node, name))
        refuse_value(node, name, "one number");
    return values.count == 1 ? values.items[0] : otherwise;
}

int64_t mx_attr_int(mx_node *node, const char *name, int64_t otherwise)
{
    mx_ints values = mx_attr_ints(node, name);
    if (values.count == 1 && values.items[0] != MX_NONE)
        return values.items[0];
    if (mx_attr(node, name))
        refuse_value(node, name, "one number");
    return otherwise;
}

int64_t mx_attr_entry(mx_node *node, const char *name, int count, int index, int64_t low,
                      int64_t otherwise)
{
    mx_ints list = mx_attr_ints(node, name);
    if (list.count && !mx_has_count(node, list.count, name, (size_t)count))
        return low;
    int64_t value = list.count ? list.items[index] : otherwise;
    if (value >= low && value <= INT32_MAX)
        return value;
    refuse_value(node, name, arena_printf(node->arena, "from %" PRId64 " to %d", low, INT32_MAX));
    return low;
}

int64_t mx_attr_count(mx_node *node, const char *name, int64_t otherwise)
{
    return mx_attr_entry(node, name, 1, 0, 1, otherwise);
}

int mx_attr_axis(mx_node *node, const char *name, int64_t otherwise, int rank)
{
    int64_t axis = mx_attr_int(node, name, otherwise);
    if (axis == MX_NONE)
        refuse_value(node, name, "an axis");
    return nn_axis(node->graph, axis, rank);
}

bool mx_attr_flag(mx_node *node, const char *name, bool otherwise)
{
    const char *text = mx_attr(node, name);
    int index = text ? find_word("0 1 False True false true FALSE TRUE", text) : otherwise;
    if (index < 0)
        refuse_value(node, name, "True or False");
    return index % 2 == 1;
}

int mx_attr_choice(mx_node *node, const char *name, const char *choices, int otherwise)
{
    const char *text = mx_attr(node, name);
    int index = text ? find_word(choices, text) : otherwise;
    if (index < 0 && text)
        mx_unsupported(node, "attribute \"%s\" is \"%.80s\", but only these are supported: %s",
                       name, text, choices);
    else if (index < 0)
        refuse_value(node, name, choices);
    return index < 0 ? 0 : index;
}

weir_dtype mx_attr_dtype(mx_node *node, const char *name, weir_dtype otherwise)
{
    static const char in_order[] = "float32 float64 float16 uint8 int32 int8 int64 bool int16 "
                                   "uint16 uint32 uint64 bfloat16";
    const char *text = mx_attr(node, name);
    if (otherwise && (!text || strcmp(text, "-1") == 0))
        return otherwise;
    return params_dtype(mx_attr_choice(node, name, in_order, -1));
}

void mx_attr_ignore(mx_node *node, const char *names)
{
    for (size_t i = 0; i < node->record->attributes.count; i++)
        if (find_word(names, node->record->attributes.items[i].name) >= 0)
            node->attribute_was_read[i] = true;
}

/* MXNet's own notes are "__lr_mult__" and the like, or in old files "weight_lr_mult". */
static bool is_note(const char *name)
{
    return strncmp(name, "__", 2) == 0 || strstr(name, "lr_mult") || strstr(name, "wd_mult");
}

void mx_refuse_unread(mx_node *node)
{
    mx_attr_ignore(node, "ctx ctx_group cudnn_off cudnn_tune force_mirroring mirror_stage num_args "
                         "workspace");
    for (size_t i = 0; i < node->record->attributes.count; i++) {
        const mx_attribute *attribute = &node->record->attributes.items[i];
        if (!node->attribute_was_read[i] && !is_note(attribute->name) &&
            strcmp(attribute->value, "None") != 0)
            mx_unsupported(node, "attribute \"%s\" is not supported here", attribute->name);
    }
}

/* ---- Inputs and outputs ------------------------------------------------------------------- */

const ir_node *mx_input_at(mx_node *node, int index, const char *what)
{
    if (index < node->input_count)
        return node->inputs[index];
    return ir_fail(node->graph, WEIR_BAD_FILE, "input %d, %s, is missing", index, what);
}

void mx_add_output(mx_node *node, const ir_node *value)
{
    VEC_PUSH(node->arena, &node->outputs, value);
}

void mx_name_size(mx_node *node, const expr *dim, const char *role)
{
    mx_size *size = map_get_pointer(&node->walk->sizes_by_symbol, dim);
    if (size && !size->role)
        size->role = role;
}

const ir_node *mx_identity(__attribute__((unused)) mx_node *node, const ir_node *x)
{
    return x;
}

const ir_node *mx_unary(mx_node *node, const ir_node *x)
{
    const mx_op *op = node->op;
    return op->function ? op->function(node->graph, x) : ir_unary(node->graph, op->primitive, x);
}
