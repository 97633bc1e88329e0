/* Changes one field of an ONNX model, and then the length of each message around it. */
#include "frontend/protobuf.h"
#include "runtime/base/dtype.h"
#include "tests/fuzz/mutate.h"

#include <string.h>

enum { MOST_FIELDS = 4096, MOST_BYTES = 2048, MOST_VARINT_BYTES = 10, LAST_FIELD = 25 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_RAW = 9 };

/* What a field holds. A field may take the value of any other of its kind. */
typedef enum kind {
    OTHER,
    VALUE_NAME,
    OPERATOR,
    ATTRIBUTE_NAME,
    WORD,
    ELEMENTS,
    MODEL, /* the first message */
    OPSET,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    SPARSE,
    PORT,
    TYPE,
    WRAPPER,
    TENSOR_TYPE_INFO,
    SHAPE,
    DIM,
    KIND_COUNT
} kind;

static const uint8_t schema[KIND_COUNT][LAST_FIELD + 1] = {
    [MODEL] = {[7] = GRAPH, [8] = OPSET, [25] = FUNCTION},
    [FUNCTION] = {[1] = OPERATOR, [4] = VALUE_NAME, VALUE_NAME, [7] = NODE, [11] = ATTRIBUTE},
    [GRAPH] = {[1] = NODE, [5] = TENSOR, [11] = PORT, PORT, [15] = SPARSE},
    [NODE] = {[1] = VALUE_NAME, VALUE_NAME, [4] = OPERATOR, ATTRIBUTE},
    [ATTRIBUTE] = {[1] = ATTRIBUTE_NAME, [4] = WORD, TENSOR, GRAPH, [9] = WORD, [22] = SPARSE},
    [TENSOR] = {[4] = ELEMENTS, [8] = VALUE_NAME, ELEMENTS, ELEMENTS},
    [SPARSE] = {[1] = TENSOR, TENSOR},
    [PORT] = {[1] = VALUE_NAME, TYPE},
    [TYPE] = {[1] = TENSOR_TYPE_INFO, [4] = WRAPPER, [9] = WRAPPER},
    [WRAPPER] = {[1] = TYPE},
    [TENSOR_TYPE_INFO] = {[2] = SHAPE},
    [SHAPE] = {[1] = DIM},
};

typedef struct field {
    const struct field *parent; /* NULL in the model itself */
    kind kind;
    size_t start; /* of its tag */
    pb_field value;
} field;

typedef struct outline {
    const uint8_t *bytes;
    field fields[MOST_FIELDS];
    size_t count;
} outline;

static void list_fields(outline *o, pb_cursor message, const field *parent)
{
    size_t start = message.at;
    for (pb_field f; o->count < MOST_FIELDS && pb_next(&message, &f); start = message.at) {
        kind holds = OTHER;
        if (f.wire == PB_BYTES && f.number <= LAST_FIELD)
            holds = schema[parent ? parent->kind : MODEL][f.number];
        field *listed = &o->fields[o->count++];
        *listed = (field){parent, holds, start, f};
        if (holds > MODEL)
            list_fields(o, pb_message(&f), listed);
    }
}

static void make_outline(outline *o, byte_span model)
{
    pb_source source = {.bytes = model.bytes, .size = model.size};
    o->bytes = model.bytes;
    o->count = 0;
    list_fields(o, pb_open(&source), NULL);
    weir_status_free(source.error);
}

static byte_span payload(const outline *o, const field *f)
{
    return (byte_span){o->bytes + f->value.payload.at, pb_size(&f->value.payload)};
}

static byte_span whole(const outline *o, const field *f)
{
    return (byte_span){o->bytes + f->start, f->value.payload.end - f->start};
}

static size_t put_varint(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value > 0x7f; value >>= 7)
        out[size++] = (uint8_t)(value | 0x80);
    out[size++] = (uint8_t)value;
    return size;
}

/* Replaces bytes of the payload of `f`. This outdates the outline, from `f` on. */
static void edit(mutant *m, const field *f, size_t at, size_t size, byte_span replacement)
{
    size_t old_size = m->size;
    bool fits = splice(m, at, size, replacement);
    for (; f && fits; f = f->parent) {
        uint8_t head[2 * MOST_VARINT_BYTES];
        size_t length = put_varint(head, (uint64_t)f->value.number << 3 | f->value.wire);
        if (f->value.wire == PB_BYTES)
            length += put_varint(head + length, pb_size(&f->value.payload) + m->size - old_size);
        fits = splice(m, f->start, f->value.payload.at - f->start, (byte_span){head, length});
    }
}

static void set_payload(mutant *m, const field *f, const void *bytes, size_t size)
{
    edit(m, f, f->value.payload.at, pb_size(&f->value.payload), (byte_span){bytes, size});
}

static void change_element(mutant *m, const field *f)
{
    int64_t integer = awkward_integer(m, 1);
    float real = awkward_float(m);
    size_t size = pb_size(&f->value.payload), width = size % 8 || pick(m, 3) == 0 ? 4 : 8;
    bool is_real = f->value.wire == PB_FIXED32 || (width == 4 && pick(m, 3));
    if (size >= width)
        memcpy(m->bytes + f->value.payload.at + pick(m, size / width) * width,
               is_real ? (void *)&real : &integer, width);
}

static void change_value(mutant *m, const outline *o, const field *f)
{
    uint8_t bytes[MOST_BYTES];
    byte_span old = payload(o, f);
    if (f->value.wire == PB_VARINT) {
        uint64_t value = (uint64_t)awkward_integer(m, (int64_t)f->value.bits);
        set_payload(m, f, bytes, put_varint(bytes, value));
    } else if (f->value.wire != PB_BYTES || f->kind == ELEMENTS) {
        change_element(m, f);
    } else if (f->kind == DIM) {
        bool is_named = pick(m, 2);
        uint8_t named[] = {2 << 3 | PB_BYTES, 1, (uint8_t)('a' + pick(m, 3))};
        bytes[0] = 1 << 3 | PB_VARINT;
        size_t size = 1 + put_varint(bytes + 1, (uint64_t)awkward_integer(m, 1));
        set_payload(m, f, is_named ? named : bytes, is_named ? sizeof named : size);
    } else if (f->kind == VALUE_NAME) {
        set_payload(m, f, "", 0);
    } else if (old.size < sizeof bytes) {
        memcpy(bytes, old.bytes, old.size);
        set_payload(m, f, bytes, LLVMFuzzerMutate(bytes, old.size, sizeof bytes));
    }
}

/* A random field of the same kind, or NULL. */
static const field *find_like(mutant *m, const outline *o, const field *like)
{
    const field *found = NULL;
    size_t seen = 0;
    for (const field *f = o->fields; f < o->fields + o->count; f++)
        if (f->kind == like->kind && pick(m, ++seen) == 0)
            found = f;
    return found;
}

/* Repeats or cuts a tensor's elements to suit its type and dims. */
static void fit_elements(mutant *m, const outline *o, size_t tensor_index)
{
    const field *tensor = &o->fields[tensor_index], *raw = NULL;
    uint64_t size = 1;
    for (const field *f = tensor + 1; f < o->fields + o->count; f++) {
        uint64_t bits = f->value.bits;
        if (f->parent == tensor && f->value.number == TENSOR_DIMS)
            size *= bits;
        if (f->parent == tensor && f->value.number == TENSOR_TYPE)
            size *= weir_dtype_name((weir_dtype)bits) ? dtype_size((weir_dtype)bits) : 1;
        if (f->parent == tensor && f->value.number == TENSOR_RAW)
            raw = f;
    }
    uint8_t bytes[MOST_BYTES] = {0};
    if (!raw || size > sizeof bytes)
        return;
    byte_span old = payload(o, raw);
    for (size_t i = 0; old.size && i < size; i++)
        bytes[i] = old.bytes[i % old.size];
    set_payload(m, raw, bytes, size);
}

/* Most fields only name things, or describe outputs. What an operator reads is drawn more often. */
static size_t weight(const field *f)
{
    enum { ATTRIBUTE_TYPE = 20, GRAPH_OUTPUT = 12 };
    kind place = f->parent ? f->parent->kind : MODEL;
    bool is_number = f->value.wire != PB_BYTES;
    for (const field *outer = f->parent; outer; outer = outer->parent)
        if (outer->kind == PORT && outer->value.number == GRAPH_OUTPUT)
            return 1;
    if (f->kind == ELEMENTS || (place == ATTRIBUTE && is_number))
        return f->value.number == ATTRIBUTE_TYPE ? 1 : 60;
    if (is_number)
        return place == MODEL ? 1 : 20;
    return place == NODE || f->kind == DIM || f->kind == WORD ? 10 : 2;
}

static const field *choose_field(mutant *m, const outline *o)
{
    const field *chosen = o->fields;
    size_t total = 0;
    for (const field *f = o->fields; f < o->fields + o->count; f++) {
        size_t share = weight(f);
        total += share;
        if (pick(m, total) < share)
            chosen = f;
    }
    return chosen;
}

void mutate_onnx(mutant *m)
{
    static outline own, other;
    make_outline(&own, (byte_span){m->bytes, m->size});
    if (!own.count)
        return;
    const outline *donor = &own;
    if (m->donor.bytes != m->bytes) {
        make_outline(&other, m->donor);
        donor = &other;
    }
    const field *f = donor == &own ? choose_field(m, &own) : &own.fields[pick(m, own.count)];
    const field *like = f->kind == OTHER ? NULL : find_like(m, donor, f);
    size_t choice = pick(m, like ? 8 : 20),
           parent = f->parent ? (size_t)(f->parent - own.fields) : 0;
    bool changes_tensor = f->parent && f->parent->kind == TENSOR;
    if (choice == 0)
        edit(m, f->parent, f->start, whole(&own, f).size, (byte_span){0});
    else if (choice == 1)
        edit(m, f->parent, f->start, 0, like ? whole(donor, like) : whole(&own, f));
    else if (like && choice < (f->kind == DIM || f->kind == ELEMENTS ? 3 : 7))
        set_payload(m, f, payload(donor, like).bytes, payload(donor, like).size);
    else
        change_value(m, &own, f);

    if (changes_tensor && pick(m, 8)) {
        make_outline(&own, (byte_span){m->bytes, m->size});
        fit_elements(m, &own, parent);
    }
}
