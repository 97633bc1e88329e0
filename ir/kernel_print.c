/* Prints kernel IR as text, for people to read. */
#include "ir/kernel.h"

#include <inttypes.h>

typedef struct op_text {
    const char *name;      /* NULL where the immediate is an ir_op, which names it */
    const char *immediate; /* what to call it; NULL if it has none */
} op_text;

static const op_text op_texts[] = {
    [KIR_NOTHING] = {"nothing", NULL},
    [KIR_BUFFER] = {"buffer", "index"},
    [KIR_DIM] = {"dim", "index"},
    [KIR_FIRST_TILE] = {"first_tile", NULL},
    [KIR_END_TILE] = {"end_tile", NULL},
    [KIR_SCRATCH] = {"scratch", NULL},
    [KIR_THREAD] = {"thread", NULL},
    [KIR_CONSTANT] = {"constant", NULL},
    [KIR_LANE] = {"lane", NULL},
    [KIR_ARITHMETIC] = {NULL, NULL},
    [KIR_FMA] = {"fma", NULL},
    [KIR_DOT] = {"dot", "factors"},
    [KIR_LIBM] = {NULL, NULL},
    [KIR_SELECT] = {"select", NULL},
    [KIR_CONVERT] = {"convert", NULL},
    [KIR_BITCAST] = {"bitcast", NULL},
    [KIR_WIDEN] = {"widen", "format"},
    [KIR_NARROW] = {"narrow", "format"},
    [KIR_SPLAT] = {"splat", NULL},
    [KIR_EXTRACT] = {"extract", "first"},
    [KIR_ANY] = {"any", NULL},
    [KIR_EXCHANGE_LOW] = {"exchange_low", "distance"},
    [KIR_EXCHANGE_HIGH] = {"exchange_high", "distance"},
    [KIR_PERMUTE] = {"permute", "pattern"},
    [KIR_ORIGIN] = {"origin", NULL},
    [KIR_ADVANCE] = {"advance", "bytes"},
    [KIR_LOAD] = {"load", "read_only"},
    [KIR_GATHER] = {"gather", "read_only"},
    [KIR_STORE] = {"store", NULL},
    [KIR_PREFETCH] = {"prefetch", "level"},
    [KIR_VARIABLE] = {"variable", NULL},
    [KIR_GET] = {"get", NULL},
    [KIR_SET] = {"set", NULL},
    [KIR_FOR] = {"for", "step"},
    [KIR_IF] = {"if", NULL},
    [KIR_ELSE] = {"else", NULL},
    [KIR_END] = {"end", NULL},
    [KIR_FAULT] = {"fault", "number"},
    [KIR_BREAK] = {"break", NULL},
    [KIR_BARRIER] = {"barrier", NULL},
    [KIR_SHUFFLE] = {"shuffle", NULL},
    [KIR_SHARED_MAX] = {"shared_max", NULL},
    [KIR_COPY] = {"copy", "bytes"},
    [KIR_COPY_COMMIT] = {"copy_commit", NULL},
    [KIR_COPY_WAIT] = {"copy_wait", "left"},
    [KIR_LOAD_MATRICES] = {"load_matrices", "transposed"},
    [KIR_MMA] = {"mma", "format"},
    [KIR_BLOCK_SHAPE] = {"block_shape", NULL},
};

static void print_result(buffer *out, kir_value value, kir_type type)
{
    buffer_printf(out, "%%%" PRIu32 ": %s", value,
                  type.dtype == KIR_POINTER ? "pointer" : weir_dtype_name(type.dtype));
    if (type.lanes > 1)
        buffer_printf(out, "x%d", type.lanes);
    buffer_printf(out, " = ");
}

/* A float is printed as its bits, which is exact and the same in every locale. */
static void print_constant(buffer *out, const kir_instruction *constant)
{
    if (dtype_is_float(constant->type.dtype))
        buffer_printf(out, "0x%" PRIx64, (uint64_t)constant->immediate);
    else
        buffer_printf(out, "%" PRId64, constant->immediate);
}

static void print_operation(buffer *out, const kir_instruction *code, const kir_instruction *in)
{
    const op_text *text = &op_texts[in->op];
    buffer_printf(out, "%s%s", in->op == KIR_LIBM ? "libm " : "",
                  text->name ? text->name : ir_op_name((ir_op)in->immediate));

    const kir_value operands[] = {in->a, in->b, in->c};
    for (size_t i = 0; i < COUNT_OF(operands) && operands[i]; i++) {
        buffer_printf(out, "%s", i ? ", " : " ");
        if (code[operands[i]].op == KIR_CONSTANT)
            print_constant(out, &code[operands[i]]);
        else
            buffer_printf(out, "%%%" PRIu32, operands[i]);
    }
    if (text->immediate)
        buffer_printf(out, " %s=%" PRId64, text->immediate, in->immediate);
    buffer_printf(out, "%s%s", in->flags & KIR_ALIGNED ? " aligned" : "",
                  in->flags & KIR_UNROLLED ? " unrolled" : "");
}

void kir_print(buffer *out, const kir_kernel *kernel)
{
    buffer_printf(out, "kernel %s\n", kernel->name);
    int depth = 1;
    for (kir_value value = 1; value < kernel->code.count; value++) {
        const kir_instruction *in = &kernel->code.items[value];
        if (in->op == KIR_CONSTANT)
            continue; /* shown where it is used */
        depth -= in->op == KIR_ELSE || in->op == KIR_END;
        buffer_printf(out, "%*s", 2 * depth, "");
        if (in->type.lanes)
            print_result(out, value, in->type);
        print_operation(out, kernel->code.items, in);
        buffer_printf(out, "\n");
        depth += in->op == KIR_FOR || in->op == KIR_IF || in->op == KIR_ELSE;
    }
}
