/* Sorts kernels into families by their shape: their code with the sizes left out. */
#include "codegen/share.h"

/* In a shape, the operand of a constant that stands for the next size. */
#define HOLE UINT32_MAX

typedef VEC(kir_instruction) instruction_list;

typedef struct kernel_version {
    const struct kernel_family *family;
    const int64_t *sizes; /* one for each hole */
} kernel_version;

typedef struct kernel_family {
    uint32_t number;
    const char *name;
    instruction_list shape;
    size_t hole_count, dim_count;
    VEC(const kernel_version *) versions;
    map by_sizes;
} kernel_family;

static bool is_size(const kir_instruction *instruction)
{
    return instruction->op == KIR_CONSTANT && instruction->type.lanes == 1 &&
           (instruction->type.dtype == WEIR_I64 || instruction->type.dtype == WEIR_U64);
}

static bool is_division(const kir_instruction *instruction)
{
    return instruction->op == KIR_ARITHMETIC &&
           (instruction->immediate == IR_DIV || instruction->immediate == IR_REM);
}

/* Dividing by a variable is slow enough to show in a loop that moves data, so those divisors stay
 * part of the shape. Returns, for each instruction, whether its own block loads numbers. */
static const bool *find_hot(arena *a, const kir_kernel *kernel)
{
    size_t count = kernel->code.count;
    bool *hot = ARENA_ARRAY(a, bool, count);
    size_t *opener = ARENA_ARRAY(a, size_t, count), current = 0;
    for (size_t i = 1; i < count; i++) {
        const kir_instruction *instruction = &kernel->code.items[i];
        opener[i] = current;
        if (instruction->op == KIR_FOR || instruction->op == KIR_IF)
            current = i;
        else if (instruction->op == KIR_END)
            current = opener[current];
        else if (instruction->op == KIR_LOAD && instruction->type.dtype != KIR_POINTER)
            hot[current] = true;
    }
    for (size_t i = count - 1; i > 0; i--)
        hot[i] = hot[opener[i]];
    return hot;
}

typedef struct {
    instruction_list shape;
    VEC(int64_t) sizes;
} split_kernel;

static kir_value add_to_shape(arena *a, split_kernel *split, kir_instruction instruction)
{
    VEC_PUSH(a, &split->shape, instruction);
    return (kir_value)(split->shape.count - 1);
}

/* Each use of a size is a hole of its own, so that sizes which happen to be equal in one kernel
 * and not in another do not keep them apart. */
static split_kernel split_sizes(arena *a, const kir_kernel *kernel)
{
    const kir_instruction *code = kernel->code.items;
    const bool *hot = find_hot(a, kernel);
    kir_value *renamed = ARENA_ARRAY(a, kir_value, kernel->code.count);
    split_kernel split = {0};
    for (size_t i = 0; i < kernel->code.count; i++) {
        kir_instruction instruction = code[i];
        if (is_size(&instruction))
            continue;
        kir_value *operands[] = {&instruction.a, &instruction.b, &instruction.c};
        for (size_t j = 0; j < COUNT_OF(operands); j++) {
            const kir_instruction *operand = &code[*operands[j]];
            if (!is_size(operand)) {
                *operands[j] = renamed[*operands[j]];
                continue;
            }
            kir_instruction size = *operand;
            if (!kernel->keeps_sizes && !(hot[i] && is_division(&instruction))) {
                VEC_PUSH(a, &split.sizes, size.immediate);
                size = (kir_instruction){.op = KIR_CONSTANT, .type = size.type, .a = HOLE};
            }
            *operands[j] = add_to_shape(a, &split, size);
        }
        renamed[i] = add_to_shape(a, &split, instruction);
    }
    return split;
}

void kernel_set_add(kernel_set *set, const kir_kernel *kernel, size_t dim_count)
{
    arena *a = set->arena, *scratch = arena_new(a);
    split_kernel split = split_sizes(scratch, kernel);
    size_t shape_bytes = split.shape.count * sizeof(kir_instruction);
    kernel_family *family = map_get(&set->by_shape, split.shape.items, shape_bytes);
    if (!family) {
        family = ARENA_NEW(a, kernel_family);
        *family = (kernel_family){(uint32_t)set->families.count,
                                  kernel->name,
                                  split.shape,
                                  split.sizes.count,
                                  dim_count,
                                  {0},
                                  {0}};
        family->shape.items = ARENA_COPY(a, kir_instruction, split.shape.items, split.shape.count);
        map_put(a, &set->by_shape, split.shape.items, shape_bytes, family);
        VEC_PUSH(a, &set->families, family);
    }

    const int64_t *sizes = ARENA_COPY(scratch, int64_t, split.sizes.items, split.sizes.count);
    kernel_version *version = map_get(&family->by_sizes, sizes, family->hole_count * sizeof *sizes);
    if (!version) {
        version = ARENA_NEW(a, kernel_version);
        *version = (kernel_version){family, ARENA_COPY(a, int64_t, sizes, family->hole_count)};
        map_put(a, &family->by_sizes, sizes, family->hole_count * sizeof *sizes, version);
        VEC_PUSH(a, &family->versions, version);
    }
    VEC_PUSH(a, &set->versions, version);
    arena_free(scratch);
}

void kernel_set_repeat(kernel_set *set, size_t index)
{
    const kernel_version *version = set->versions.items[index];
    VEC_PUSH(set->arena, &set->versions, version);
}

typedef VEC(size_t) hole_list;

/* Fills a hole with its size if all versions agree, or else with a dim. Holes that agree with each
 * other in every version share one, and `dims` lists a hole for each. */
static kir_value fill_hole(kir_builder *k, const kernel_family *family, size_t hole, kir_type type,
                           map *known, hole_list *dims)
{
    size_t count = family->versions.count;
    int64_t *sizes = ARENA_ARRAY(k->arena, int64_t, count);
    bool agree = true;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = family->versions.items[i]->sizes[hole];
        agree &= sizes[i] == sizes[0];
    }
    if (agree)
        return kir_bits(k, type, sizes[0]);

    size_t *dim = map_get(known, sizes, count * sizeof *sizes);
    if (!dim) {
        dim = ARENA_COPY(k->arena, size_t, &dims->count, 1);
        map_put(k->arena, known, sizes, count * sizeof *sizes, dim);
        VEC_PUSH(k->arena, dims, hole);
    }
    return kir_bitcast(k, kir_argument(k, KIR_DIM, (int64_t)(family->dim_count + *dim)),
                       type.dtype);
}

static kir_kernel merge_family(arena *a, const kernel_family *family, hole_list *out_dims)
{
    kir_builder k;
    kir_begin(&k, a, family->name);
    kir_value *renamed = ARENA_ARRAY(a, kir_value, family->shape.count);
    map known = {0};
    for (size_t i = 1, hole = 0; i < family->shape.count; i++) {
        kir_instruction instruction = family->shape.items[i];
        if (instruction.a == HOLE) {
            renamed[i] = fill_hole(&k, family, hole++, instruction.type, &known, out_dims);
            continue;
        }
        instruction.a = renamed[instruction.a];
        instruction.b = renamed[instruction.b];
        instruction.c = renamed[instruction.c];
        renamed[i] = kir_emit(&k, instruction);
    }
    return k.kernel;
}

kernel_list kernel_set_finish(const kernel_set *set, const ir_graph *g, task *tasks)
{
    arena *a = set->arena;
    kernel_list kernels = {0};
    hole_list *dims = ARENA_ARRAY(a, hole_list, set->families.count);
    for (size_t i = 0; i < set->families.count; i++)
        VEC_PUSH(a, &kernels, merge_family(a, set->families.items[i], &dims[i]));

    for (size_t i = 0; i < set->versions.count; i++) {
        const kernel_version *version = set->versions.items[i];
        tasks[i].kernel = version->family->number;
        const hole_list *holes = &dims[tasks[i].kernel];
        for (size_t j = 0; j < holes->count; j++)
            VEC_PUSH(a, &tasks[i].dims, ir_size(g, version->sizes[holes->items[j]]));
    }
    return kernels;
}
