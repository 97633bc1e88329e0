/* Statements, and the vectors that cross between registers and memory in whole words. */
#include "codegen/cuda/print.h"

#include "codegen/cuda/print_value.h"
#include "ir/kernel_gpu.h"
#include "runtime/format.h"

#include <inttypes.h>

static void line(const cuda_printer *p, const char *format, ...) PRINTF_LIKE(2, 3);

static void line(const cuda_printer *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_printf_v(p->arena, format, arguments);
    va_end(arguments);
    buffer_printf(p->out, "%*s%s\n", 2 * p->depth, "", text);
}

static void open_block(cuda_printer *p, const char *head)
{
    line(p, "%s%s{", head, *head ? " " : "");
    p->depth++;
}

static void close_block(cuda_printer *p)
{
    p->depth--;
    line(p, "}");
}

static void open_else(cuda_printer *p)
{
    p->depth--;
    open_block(p, "} else");
}

static void declare(const cuda_printer *p, kir_value value, int lane, const char *initial)
{
    int dtype = p->code[value].type.dtype;
    line(p, "%s%s%s%s%s;", cuda_type(dtype), dtype == KIR_POINTER ? "" : " ",
         cuda_operand(p, value, lane), initial ? " = " : "", initial ? initial : "");
}

/* ---- Vectors in memory -------------------------------------------------------------------- */

/* A vector as the words that one instruction moves, each made of parts. */
typedef struct {
    const char *type;
    int bytes, part_bytes, count;
    int element_bytes;
} word_layout;

static word_layout words_of(kir_type type)
{
    int size = (int)dtype_size(type.dtype);
    int bytes = (int)min_i64((int64_t)size * type.lanes, FORMAT_DEVICE_ALIGNMENT);
    const char *name = bytes == 2 ? "u16" : bytes == 4 ? "u32" : bytes == 8 ? "u32x2" : "u32x4";
    return (word_layout){name, bytes, (int)min_i64(bytes, 4), size * type.lanes / bytes, size};
}

static const char *part_at(const cuda_printer *p, const word_layout *words, int byte)
{
    return words->bytes <= 4
               ? "w0"
               : TEXT(p, "w%d.%c", byte / words->bytes, "xyzw"[byte % words->bytes / 4]);
}

/* Opens the block in which a vector may move in words. Says whether that may not run. */
static bool open_whole_words(cuda_printer *p, const kir_instruction *in, kir_value mask,
                             const word_layout *words)
{
    const char *test = in->flags & KIR_ALIGNED
                           ? NULL
                           : TEXT(p, "(u64)%s %% %d == 0", cuda_operand(p, in->a, 0), words->bytes);
    for (int lane = 0; mask && lane < p->code[mask].type.lanes; lane++)
        test = TEXT(p, "%s%s%s", test ? test : "", test ? " && " : "", cuda_operand(p, mask, lane));
    open_block(p, test ? TEXT(p, "if (%s)", test) : "");
    return test;
}

static void print_vector_load(cuda_printer *p, kir_value value)
{
    const kir_instruction *in = &p->code[value];
    word_layout words = words_of(in->type);
    for (int lane = 0; lane < in->type.lanes; lane++)
        declare(p, value, lane, NULL);
    bool has_else = open_whole_words(p, in, in->b, &words);
    for (int i = 0; i < words.count; i++)
        line(p, in->immediate ? "%s w%d = READ(%s, %s + %d);" : "%s w%d = *(const %s *)(%s + %d);",
             words.type, i, words.type, cuda_operand(p, in->a, 0), i * words.bytes);
    for (int lane = 0; lane < in->type.lanes; lane++) {
        int byte = lane * words.element_bytes;
        const char *bits = part_at(p, &words, byte);
        if (words.element_bytes == 8)
            bits = TEXT(p, "%s | (u64)%s << 32", bits, part_at(p, &words, byte + 4));
        else if (byte % 4)
            bits = TEXT(p, "%s >> %d", bits, byte % 4 * 8);
        line(p, "%s = %s;", cuda_operand(p, value, lane), cuda_from_bits(p, in->type.dtype, bits));
    }
    if (has_else)
        open_else(p);
    for (int lane = 0; has_else && lane < in->type.lanes; lane++)
        line(p, "%s = %s;", cuda_operand(p, value, lane), cuda_expression(p, in, lane));
    close_block(p);
}

static const char *packed_part(const cuda_printer *p, kir_value x, const word_layout *words,
                               int byte)
{
    int dtype = p->code[x].type.dtype, size = words->element_bytes;
    const char *text = cuda_to_bits(p, dtype, cuda_operand(p, x, byte / size));
    if (size == 8)
        return TEXT(p, "(u32)(%s >> %d)", text, byte % 8 * 8);
    for (int within = size; within < words->part_bytes; within += size)
        text = TEXT(p, "%s | %s << %d", text,
                    cuda_to_bits(p, dtype, cuda_operand(p, x, (byte + within) / size)), within * 8);
    return text;
}

static void print_lane_stores(const cuda_printer *p, const kir_instruction *in)
{
    kir_type type = p->code[in->b].type;
    for (int lane = 0; lane < type.lanes; lane++)
        line(p, "%s((%s *)%s)[%d] = %s;",
             in->c ? TEXT(p, "if (%s) ", cuda_operand(p, in->c, lane)) : "", cuda_type(type.dtype),
             cuda_operand(p, in->a, 0), lane, cuda_operand(p, in->b, lane));
}

static void print_vector_store(cuda_printer *p, const kir_instruction *in)
{
    word_layout words = words_of(p->code[in->b].type);
    bool has_else = open_whole_words(p, in, in->c, &words);
    for (int i = 0; i < words.count; i++) {
        line(p, "%s w%d;", words.type, i);
        for (int byte = i * words.bytes; byte < (i + 1) * words.bytes; byte += words.part_bytes)
            line(p, "%s = %s;", part_at(p, &words, byte), packed_part(p, in->b, &words, byte));
        line(p, "((%s *)%s)[%d] = w%d;", words.type, cuda_operand(p, in->a, 0), i, i);
    }
    if (has_else) {
        open_else(p);
        print_lane_stores(p, in);
    }
    close_block(p);
}

/* ---- Tensor cores ------------------------------------------------------------------------- */

static void print_load_matrices(const cuda_printer *p, kir_value value)
{
    const kir_instruction *in = &p->code[value];
    line(p, "u32x4 m%" PRIu32 " = load_matrices%s(%s);", value, in->immediate ? "_transposed" : "",
         cuda_operand(p, in->a, 0));
    for (int lane = 0; lane < in->type.lanes; lane++)
        declare(p, value, lane, TEXT(p, "m%" PRIu32 ".%c", value, "xyzw"[lane]));
}

static void print_mma(const cuda_printer *p, kir_value value)
{
    static const char *const names[] = {
        [KIR_F16] = "mma_f16", [KIR_BF16] = "mma_bf16", [KIR_TF32] = "mma_tf32"};
    const kir_instruction *in = &p->code[value];
    for (int lane = 0; lane < in->type.lanes; lane++)
        declare(p, value, lane, cuda_operand(p, in->c, lane));
    const kir_value operands[] = {value, in->a, in->b};
    buffer list = {.arena = p->arena};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        for (int lane = 0; lane < p->code[operands[i]].type.lanes; lane++)
            buffer_printf(&list, "%s%s%s", list.size ? ", " : "", i ? "" : "&",
                          cuda_operand(p, operands[i], lane));
    line(p, "%s(%s);", names[in->immediate], buffer_text(&list));
}

/* ---- Statements --------------------------------------------------------------------------- */

static void print_fault(cuda_printer *p, const kir_instruction *in)
{
    const char *words[] = {[offsetof(format_fault, number) / 8] =
                               TEXT(p, "%" PRId64, in->immediate),
                           [offsetof(format_fault, index) / 8] = cuda_operand(p, in->a, 0),
                           [offsetof(format_fault, size) / 8] = cuda_operand(p, in->b, 0)};
    open_block(p, "if (claim(arguments.fault, arguments.tag))");
    for (size_t i = 1; i < COUNT_OF(words); i++)
        line(p, "((i64 *)arguments.fault)[%zu] = %s;", i, words[i]);
    close_block(p);
    line(p, "return;");
}

static void print_for(cuda_printer *p, kir_value value)
{
    const kir_instruction *in = &p->code[value];
    const char *counter = cuda_operand(p, value, 0);
    if (in->flags & KIR_UNROLLED)
        line(p, "#pragma unroll");
    open_block(p, TEXT(p, "for (i64 %s = %s; %s < %s; %s += %" PRId64 ")", counter,
                       cuda_operand(p, in->a, 0), counter, cuda_operand(p, in->b, 0), counter,
                       in->immediate));
}

/* Of an instruction that gives no value. */
static void print_effect(cuda_printer *p, const kir_instruction *in)
{
    const char *a = cuda_operand(p, in->a, 0), *b = cuda_operand(p, in->b, 0);
    switch (in->op) {
    case KIR_STORE:
        if (p->code[in->b].type.lanes > 1)
            print_vector_store(p, in);
        else
            print_lane_stores(p, in);
        break;
    case KIR_SET:
        for (int lane = 0; lane < p->code[in->a].type.lanes; lane++)
            line(p, "%s = %s;", cuda_operand(p, in->a, lane), cuda_operand(p, in->b, lane));
        break;
    case KIR_IF:
        open_block(p, TEXT(p, "if (%s)", a));
        break;
    case KIR_ELSE:
        open_else(p);
        break;
    case KIR_END:
        close_block(p);
        break;
    case KIR_FAULT:
        print_fault(p, in);
        break;
    case KIR_BREAK:
        line(p, "break;");
        break;
    case KIR_BARRIER:
        line(p, "barrier();");
        break;
    case KIR_SHARED_MAX:
        line(p, "shared_max(%s, %s);", a, b);
        break;
    case KIR_COPY:
        line(p, "copy_async_%" PRId64 "(%s, %s, %s);", in->immediate, a, b,
             in->c ? cuda_operand(p, in->c, 0) : "true");
        break;
    case KIR_COPY_COMMIT:
        line(p, "copy_commit();");
        break;
    case KIR_COPY_WAIT:
        line(p, "COPY_WAIT(%" PRId64 ");", in->immediate);
        break;
    default:
        break;
    }
}

static void print_instruction(cuda_printer *p, kir_value value)
{
    const kir_instruction *in = &p->code[value];
    if (!in->type.lanes)
        print_effect(p, in);
    else if (in->op == KIR_FOR)
        print_for(p, value);
    else if (in->op == KIR_LOAD && in->type.lanes > 1)
        print_vector_load(p, value);
    else if (in->op == KIR_LOAD_MATRICES)
        print_load_matrices(p, value);
    else if (in->op == KIR_MMA)
        print_mma(p, value);
    else
        for (int lane = 0; lane < in->type.lanes; lane++)
            declare(p, value, lane, cuda_expression(p, in, lane));
}

/* Schedules work out many indices that nothing comes to use. */
static const bool *find_needed(arena *a, const kir_kernel *kernel)
{
    bool *needed = ARENA_ARRAY(a, bool, kernel->code.count);
    for (size_t i = kernel->code.count; i-- > 1;) {
        const kir_instruction *in = &kernel->code.items[i];
        needed[i] |= !in->type.lanes || in->op == KIR_FOR || in->op == KIR_BARRIER;
        if (needed[i])
            needed[in->a] = needed[in->b] = needed[in->c] = true;
    }
    return needed;
}

static void print_head(const cuda_printer *p, const kir_kernel *kernel, const char *symbol)
{
    int64_t dim_count = 0;
    for (size_t i = 1; i < kernel->code.count; i++)
        if (p->code[i].op == KIR_DIM)
            dim_count = max_i64(dim_count, p->code[i].immediate + 1);
    kir_block_shape shape = kir_block_shape_of(kernel);
    line(p, "\ntypedef struct { char *fault; u64 tag; char *buffers[%d]; %s} %s_arguments;",
         shape.buffer_count, dim_count ? TEXT(p, "i64 dims[%" PRId64 "]; ", dim_count) : "",
         symbol);
    line(p, "KERNEL(%s, %d)", symbol, shape.thread_count);
}

void cuda_print_kernel(buffer *out, const kir_kernel *kernel, const char *symbol)
{
    cuda_printer p = {arena_new(out->arena), out, kernel->code.items, 0};
    const bool *needed = find_needed(p.arena, kernel);
    print_head(&p, kernel, symbol);
    open_block(&p, "");
    for (kir_value value = 1; value < kernel->code.count; value++)
        if (needed[value] && !cuda_is_alias(&p.code[value]))
            print_instruction(&p, value);
    close_block(&p);
    arena_free(p.arena);
}
