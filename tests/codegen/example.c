/* Reads and prints tensors, and compares the compiled program with the evaluator. */
#include "tests/codegen/example.h"

#include "ir/eval.h"
#include "tests/runtime/test.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_TENSORS = 16 };

typedef struct tensor_list {
    weir_tensor *items[MAX_TENSORS];
    size_t count;
} tensor_list;

int example_setup(void **state)
{
    arena *a = arena_new_root();
    example *e = *state = ARENA_NEW(a, example);
    *e = (example){.arena = a, .g = ir_graph_new(a, NULL)};
    return 0;
}

int example_teardown(void **state)
{
    example *e = *state;
    weir_program_release(e->program);
    arena_free(e->arena);
    return 0;
}

/* Returns the rank, and leaves *text after the type. */
static int read_type(example *e, const char **text, weir_dtype *dtype, const expr **dims)
{
    size_t length = strcspn(*text, "[");
    *dtype = dtype_from_name(*text, length);
    int rank = 0;
    for (*text += length + 1; **text != ']'; *text += length + ((*text)[length] == ',')) {
        length = strcspn(*text, ",]");
        char *name = arena_printf(e->arena, "%.*s", (int)length, *text), *end;
        int64_t size = strtoll(name, &end, 10);
        dims[rank++] = *end ? ir_named_dim(e->g, name) : ir_size(e->g, size);
    }
    ++*text;
    return rank;
}

const ir_node *example_input(example *e, const char *type)
{
    weir_dtype dtype;
    const expr *dims[WEIR_MAX_RANK];
    int rank = read_type(e, &type, &dtype, dims);
    return ir_input(e->g, arena_printf(e->arena, "x%zu", e->g->inputs.count), dtype, rank, dims);
}

static weir_tensor *read_tensor(example *e, const char **text)
{
    weir_dtype dtype;
    const expr *dims[WEIR_MAX_RANK];
    int64_t sizes[WEIR_MAX_RANK];
    int rank = read_type(e, text, &dtype, dims);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = dims[axis]->value;
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(dtype, rank, sizes, &tensor));

    for (size_t at = 0; at < weir_tensor_byte_count(tensor); at += dtype_size(dtype)) {
        char *end;
        double number = strtod(*text, &end);
        assert_ptr_not_equal(end, *text);
        *text = end;
        float single = (float)number;
        int64_t integer = dtype == WEIR_F32 ? 0 : (int64_t)number;
        memcpy((char *)weir_tensor_data(tensor) + at,
               dtype == WEIR_F32 ? (void *)&single : (void *)&integer, dtype_size(dtype));
    }
    return tensor;
}

static tensor_list read_tensors(example *e, const char *text)
{
    tensor_list list = {0};
    for (; *text; text += strspn(text, "; "))
        list.items[list.count++] = read_tensor(e, &text);
    return list;
}

static void release_tensors(const tensor_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        weir_tensor_release(list->items[i]);
}

static const char *print_and_release(example *e, const tensor_list *list)
{
    buffer text = {.arena = e->arena};
    for (size_t i = 0; i < list->count; i++) {
        const weir_tensor *tensor = list->items[i];
        weir_dtype dtype = weir_tensor_dtype(tensor);
        buffer_printf(&text, "%s%s[", i ? "; " : "", weir_dtype_name(dtype));
        for (int axis = 0; axis < weir_tensor_rank(tensor); axis++)
            buffer_printf(&text, "%s%" PRId64, axis ? "," : "", weir_tensor_dims(tensor)[axis]);
        buffer_printf(&text, "]");
        for (size_t at = 0; at < weir_tensor_byte_count(tensor); at += dtype_size(dtype))
            buffer_printf(&text, " %.9g",
                          dtype_load_double(dtype, (char *)weir_tensor_data(tensor) + at));
    }
    release_tensors(list);
    return buffer_text(&text);
}

static weir_status run(example *e, bool compiled, const char *text, tensor_list *outputs)
{
    if (!e->program)
        ASSERT_OK(weir_compile(e->g, NULL, &e->program));
    tensor_list inputs = read_tensors(e, text);
    *outputs = (tensor_list){.count = e->g->outputs.count};
    weir_status status = compiled ? weir_call(NULL, e->program, inputs.items, inputs.count,
                                              outputs->items, outputs->count)
                                  : ir_evaluate(e->g, inputs.items, inputs.count, outputs->items);
    release_tensors(&inputs);
    return status;
}

void example_gives(example *e, const char *inputs, const char *outputs)
{
    tensor_list evaluated, computed;
    ASSERT_OK(run(e, false, inputs, &evaluated));
    assert_string_equal(print_and_release(e, &evaluated), outputs);
    ASSERT_OK(run(e, true, inputs, &computed));
    assert_string_equal(print_and_release(e, &computed), outputs);
}

void example_fails(example *e, const char *inputs, weir_code code, const char *words)
{
    tensor_list outputs;
    ASSERT_FAILS(run(e, false, inputs, &outputs), code, "");
    ASSERT_FAILS(run(e, true, inputs, &outputs), code, words);
}
