/* Maps each kernel instruction to LLVM IR. */
#include "codegen/cpu/llvm_print.h"

#include "codegen/cpu/dots.h"
#include "codegen/cpu/llvm_printer.h"

#include <assert.h>
#include <llvm-c/DebugInfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOOP_ALIGNMENT = 32 };
enum { BUFFERS, DIMS, FIRST_TILE, END_TILE, SCRATCH, PARAMETER_COUNT };

/* ---- Constants ---------------------------------------------------------------------------- */

static LLVMValueRef print_constant(const printer *p, kir_type type, int64_t bits)
{
    LLVMTypeRef element = element_type(p, type.dtype);
    if (type.dtype == KIR_POINTER)
        return LLVMConstIntToPtr(integer(p, 64, bits), element);
    return repeat(LLVMConstBitCast(integer(p, bits_of(type.dtype), bits), element), type.lanes);
}

/* first, first + 1, ... */
static LLVMValueRef sequence(const printer *p, kir_type type, int64_t first)
{
    LLVMValueRef elements[MAX_LANES];
    for (int i = 0; i < type.lanes; i++)
        elements[i] = dtype_is_float(type.dtype)
                          ? LLVMConstReal(element_type(p, type.dtype), (double)(first + i))
                          : integer(p, bits_of(type.dtype), first + i);
    return LLVMConstVector(elements, type.lanes);
}

/* ---- Lanes -------------------------------------------------------------------------------- */

static LLVMValueRef shuffle(const printer *p, LLVMValueRef x, LLVMValueRef y, LLVMValueRef lanes)
{
    return LLVMBuildShuffleVector(p->builder, x, y ? y : LLVMGetPoison(LLVMTypeOf(x)), lanes, "");
}

/* A scalar becomes a vector of one lane. */
static LLVMValueRef as_vector(const printer *p, LLVMValueRef x)
{
    if (LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind)
        return x;
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x), 1));
    return LLVMBuildInsertElement(p->builder, empty, x, integer(p, 32, 0), "");
}

static LLVMValueRef extract(const printer *p, LLVMValueRef x, int64_t first, int lanes)
{
    if (lanes == 1)
        return LLVMBuildExtractElement(p->builder, x, integer(p, 32, first), "");
    return shuffle(p, x, NULL, sequence(p, kir_vector(WEIR_I32, lanes), first));
}

static LLVMValueRef print_splat(const printer *p, const kir_instruction *in)
{
    LLVMValueRef x = p->values[in->a], zero = integer(p, 32, 0);
    LLVMValueRef empty = LLVMGetPoison(llvm_type(p, in->type));
    return shuffle(p, LLVMBuildInsertElement(p->builder, empty, x, zero, ""), NULL,
                   repeat(zero, in->type.lanes));
}

static LLVMValueRef print_permute(const printer *p, const kir_instruction *in)
{
    LLVMValueRef lanes[MAX_LANES];
    for (int i = 0; i < in->type.lanes; i++)
        lanes[i] = integer(p, 32, (int64_t)((uint64_t)in->immediate >> 4 * i & 15));
    return shuffle(p, p->values[in->a], NULL, LLVMConstVector(lanes, in->type.lanes));
}

static LLVMValueRef print_exchange(const printer *p, const kir_instruction *in)
{
    int64_t count = in->type.lanes, distance = in->immediate;
    int64_t first = in->op == KIR_EXCHANGE_HIGH ? distance : 0;
    LLVMValueRef lanes[MAX_LANES];
    for (int64_t i = 0; i < count; i++)
        lanes[i] = integer(p, 32, first + (i & distance ? count + i - distance : i));
    return shuffle(p, p->values[in->a], p->values[in->b], LLVMConstVector(lanes, (unsigned)count));
}

/* ---- Memory ------------------------------------------------------------------------------- */

static void attach(const printer *p, LLVMValueRef instruction, const char *name,
                   LLVMMetadataRef node)
{
    unsigned kind = LLVMGetMDKindIDInContext(p->context, name, (unsigned)strlen(name));
    LLVMSetMetadata(instruction, kind, LLVMMetadataAsValue(p->context, node));
}

static LLVMValueRef element_address(LLVMBuilderRef builder, LLVMTypeRef element,
                                    LLVMValueRef pointer, LLVMValueRef index)
{
    return LLVMBuildGEP2(builder, element, pointer, &index, 1, "");
}

static void mark_read_only(const printer *p, LLVMValueRef load)
{
    attach(p, load, "invariant.load", LLVMMDNodeInContext2(p->context, NULL, 0));
}

static LLVMValueRef load_argument(const printer *p, const kir_instruction *in, unsigned parameter)
{
    LLVMTypeRef type = llvm_type(p, in->type);
    LLVMValueRef address = element_address(p->entry, type, LLVMGetParam(p->function, parameter),
                                           integer(p, 64, in->immediate));
    LLVMValueRef value = LLVMBuildLoad2(p->entry, type, address, "");
    mark_read_only(p, value);
    return value;
}

static unsigned alignment_of(kir_type type)
{
    return type.dtype == KIR_POINTER ? sizeof(uint64_t) : (unsigned)dtype_size(type.dtype);
}

/* A masked load, gather or, given a value to store, store. */
static LLVMValueRef masked_access(const printer *p, const char *name, kir_type type,
                                  LLVMValueRef address, LLVMValueRef mask, LLVMValueRef stored)
{
    LLVMTypeRef vector = LLVMVectorType(element_type(p, type.dtype), type.lanes);
    LLVMValueRef function = intrinsic(p, name, (LLVMTypeRef[]){vector, LLVMTypeOf(address)}, 2);
    size_t alignment = alignment_of(type);
    bool alignment_is_operand = LLVMCountParams(function) == 4; /* until LLVM 22 */

    LLVMValueRef arguments[5];
    unsigned count = 0;
    if (stored)
        arguments[count++] = as_vector(p, stored);
    arguments[count++] = address;
    LLVMAttributeIndex address_position = count;
    if (alignment_is_operand)
        arguments[count++] = integer(p, 32, (int64_t)alignment);
    arguments[count++] = as_vector(p, mask);
    arguments[count] = LLVMConstNull(vector);

    LLVMValueRef access = call(p, function, arguments);
    if (!alignment_is_operand)
        LLVMAddCallSiteAttribute(access, address_position, attribute(p, "align", alignment));
    return !stored && type.lanes == 1 ? extract(p, access, 0, 1) : access;
}

static LLVMValueRef load(const printer *p, const kir_instruction *in, LLVMValueRef address,
                         LLVMValueRef mask)
{
    if (mask)
        return masked_access(p, "llvm.masked.load", in->type, address, mask, NULL);
    LLVMValueRef value = LLVMBuildLoad2(p->builder, llvm_type(p, in->type), address, "");
    LLVMSetAlignment(value, alignment_of(in->type));
    if (in->immediate)
        mark_read_only(p, value);
    return value;
}

static LLVMValueRef print_gather(const printer *p, const kir_instruction *in)
{
    LLVMValueRef addresses = element_address(p->builder, element_type(p, in->type.dtype),
                                             p->values[in->a], p->values[in->b]);
    LLVMValueRef mask = p->values[in->c];
    if (in->type.lanes == 1)
        return load(p, in, addresses, mask);
    if (!mask)
        mask = repeat(integer(p, 1, true), in->type.lanes);
    return masked_access(p, "llvm.masked.gather", in->type, addresses, mask, NULL);
}

static LLVMValueRef print_store(const printer *p, const kir_instruction *in)
{
    kir_type type = p->code[in->b].type;
    LLVMValueRef address = p->values[in->a], x = p->values[in->b];
    if (in->c)
        return masked_access(p, "llvm.masked.store", type, address, p->values[in->c], x);
    LLVMValueRef store = LLVMBuildStore(p->builder, x, address);
    LLVMSetAlignment(store, alignment_of(type));
    return store;
}

static LLVMValueRef print_prefetch(const printer *p, const kir_instruction *in)
{
    LLVMValueRef address = p->values[in->a], for_reading = integer(p, 32, 0);
    LLVMValueRef locality = integer(p, 32, 4 - in->immediate), as_data = integer(p, 32, 1);
    LLVMTypeRef type = LLVMTypeOf(address);
    return call(p, intrinsic(p, "llvm.prefetch", &type, 1),
                (LLVMValueRef[]){address, for_reading, locality, as_data});
}

/* ---- Control ------------------------------------------------------------------------------ */

static LLVMBasicBlockRef new_block(const printer *p)
{
    return LLVMCreateBasicBlockInContext(p->context, "");
}

static void enter_block(const printer *p, LLVMBasicBlockRef block)
{
    LLVMAppendExistingBasicBlock(p->function, block);
    LLVMPositionBuilderAtEnd(p->builder, block);
}

/* Tests once before the loop and then at its bottom, so that no pass has to rotate it. */
static LLVMValueRef open_loop(printer *p, kir_value position)
{
    LLVMValueRef first = p->values[p->code[position].a], end = p->values[p->code[position].b];
    LLVMBasicBlockRef before = LLVMGetInsertBlock(p->builder);
    LLVMBasicBlockRef body = new_block(p), after = new_block(p);
    LLVMBuildCondBr(p->builder, LLVMBuildICmp(p->builder, LLVMIntSLT, first, end, ""), body, after);
    enter_block(p, body);
    p->blocks[p->depth++] = (open_block){position, after, NULL};
    p->newest_loop = position;

    LLVMValueRef counter = LLVMBuildPhi(p->builder, integer_type(p, 64), "");
    LLVMAddIncoming(counter, &first, &before, 1);
    return counter;
}

static void align_loop(const printer *p, LLVMValueRef back_edge)
{
    static const char key[] = "llvm.loop.align";
    LLVMMetadataRef hint[] = {LLVMMDStringInContext2(p->context, key, sizeof key - 1),
                              LLVMValueAsMetadata(integer(p, 32, LOOP_ALIGNMENT))};
    LLVMMetadataRef self = LLVMTemporaryMDNode(p->context, NULL, 0);
    LLVMMetadataRef loop = LLVMMDNodeInContext2(
        p->context, (LLVMMetadataRef[]){self, LLVMMDNodeInContext2(p->context, hint, 2)}, 2);
    LLVMMetadataReplaceAllUsesWith(self, loop);
    attach(p, back_edge, "llvm.loop", loop);
}

static void close_loop(const printer *p, const open_block *block)
{
    const kir_instruction *loop = &p->code[block->opener];
    LLVMValueRef counter = p->values[block->opener];
    LLVMValueRef next = LLVMBuildNSWAdd(p->builder, counter, integer(p, 64, loop->immediate), "");
    LLVMBasicBlockRef bottom = LLVMGetInsertBlock(p->builder);
    LLVMAddIncoming(counter, &next, &bottom, 1);

    LLVMValueRef again = LLVMBuildICmp(p->builder, LLVMIntSLT, next, p->values[loop->b], "");
    LLVMValueRef back_edge =
        LLVMBuildCondBr(p->builder, again, LLVMGetInstructionParent(counter), block->after);
    if (p->newest_loop == block->opener)
        align_loop(p, back_edge);
}

static void open_if(printer *p, kir_value position)
{
    LLVMBasicBlockRef then = new_block(p), otherwise = new_block(p);
    LLVMBuildCondBr(p->builder, p->values[p->code[position].a], then, otherwise);
    enter_block(p, then);
    p->blocks[p->depth++] = (open_block){position, new_block(p), otherwise};
}

static void open_else(const printer *p, open_block *block)
{
    LLVMBuildBr(p->builder, block->after);
    enter_block(p, block->otherwise);
    block->otherwise = NULL;
}

static void close_block(printer *p)
{
    open_block *block = &p->blocks[--p->depth];
    if (block->otherwise)
        open_else(p, block);
    if (p->code[block->opener].op == KIR_FOR)
        close_loop(p, block);
    else
        LLVMBuildBr(p->builder, block->after);
    enter_block(p, block->after);
}

static void print_fault(const printer *p, const kir_instruction *in)
{
    LLVMValueRef scratch = LLVMGetParam(p->function, SCRATCH);
    LLVMBuildStore(p->builder, p->values[in->a], scratch);
    LLVMBuildStore(p->builder, p->values[in->b],
                   element_address(p->builder, integer_type(p, 64), scratch, integer(p, 64, 1)));
    LLVMBuildRet(p->builder, integer(p, 32, 1 + in->immediate));
    enter_block(p, new_block(p)); /* unreachable, but the `if` still has to end */
}

/* ---- Kernels ------------------------------------------------------------------------------ */

static LLVMValueRef print_instruction(printer *p, kir_value position)
{
    const kir_instruction *in = &p->code[position];
    LLVMValueRef a = p->values[in->a], b = p->values[in->b], c = p->values[in->c];
    assert(in->type.lanes <= MAX_LANES);
    switch ((kir_op)in->op) {
    case KIR_NOTHING:
        break;
    case KIR_BUFFER:
        return load_argument(p, in, BUFFERS);
    case KIR_DIM:
        return load_argument(p, in, DIMS);
    case KIR_FIRST_TILE:
        return LLVMGetParam(p->function, FIRST_TILE);
    case KIR_END_TILE:
        return LLVMGetParam(p->function, END_TILE);
    case KIR_SCRATCH:
        return LLVMGetParam(p->function, SCRATCH);
    case KIR_CONSTANT:
        return print_constant(p, in->type, in->immediate);
    case KIR_LANE:
        return sequence(p, in->type, 0);
    case KIR_ARITHMETIC:
        return llvm_print_arithmetic(p, in);
    case KIR_FMA:
        return apply(p, "llvm.fmuladd", a, b, c);
    case KIR_DOT:
        return llvm_print_dot(p, in);
    case KIR_LIBM:
        return llvm_print_libm(p, in);
    case KIR_SELECT:
        return LLVMBuildSelect(p->builder, a, b, c, "");
    case KIR_CONVERT:
        return llvm_print_convert(p, in);
    case KIR_BITCAST:
        return LLVMBuildBitCast(p->builder, a, llvm_type(p, in->type), "");
    case KIR_SPLAT:
        return print_splat(p, in);
    case KIR_EXTRACT:
        return extract(p, a, in->immediate, in->type.lanes);
    case KIR_ANY:
        return apply(p, "llvm.vector.reduce.or", a, NULL, NULL);
    case KIR_EXCHANGE_LOW:
    case KIR_EXCHANGE_HIGH:
        return print_exchange(p, in);
    case KIR_PERMUTE:
        return print_permute(p, in);
    case KIR_ORIGIN: /* Loop strength reduction cannot see through this, and it is then dropped. */
        return apply(p, "llvm.strip.invariant.group", a, NULL, NULL);
    case KIR_ADVANCE:
        return element_address(p->builder, integer_type(p, 8), a,
                               LLVMBuildMul(p->builder, b, integer(p, 64, in->immediate), ""));
    case KIR_LOAD:
        return load(p, in, a, b);
    case KIR_GATHER:
        return print_gather(p, in);
    case KIR_STORE:
        return print_store(p, in);
    case KIR_PREFETCH:
        return print_prefetch(p, in);
    case KIR_VARIABLE:
        return LLVMBuildAlloca(p->entry, llvm_type(p, in->type), "");
    case KIR_GET:
        return LLVMBuildLoad2(p->builder, llvm_type(p, in->type), a, "");
    case KIR_SET:
        return LLVMBuildStore(p->builder, b, a);
    case KIR_FOR:
        return open_loop(p, position);
    case KIR_IF:
        open_if(p, position);
        break;
    case KIR_ELSE:
        open_else(p, &p->blocks[p->depth - 1]);
        break;
    case KIR_END:
        close_block(p);
        break;
    case KIR_FAULT:
        print_fault(p, in);
        break;
    default:
        assert(!"the instruction is for a GPU");
    }
    return NULL;
}

const char *llvm_cpu_name(const cpu_target *target)
{
    return target->arch == FORMAT_ARCH_AARCH64 ? "generic" : target->name;
}

static void declare_kernel(printer *p, const cpu_target *target, uint64_t extensions)
{
    LLVMTypeRef pointer = element_type(p, KIR_POINTER), i64 = integer_type(p, 64);
    LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, pointer, i64, i64, pointer};
    LLVMTypeRef signature = LLVMFunctionType(integer_type(p, 32), parameters, PARAMETER_COUNT, 0);
    p->function = LLVMAddFunction(p->module, "kernel", signature);
    LLVMSetAlignment(p->function, 64);
    mark_function(p, p->function, "nounwind");

    char features[64];
    snprintf(features, sizeof features, "%cavx512vnni,%cavxvnni,%cavx512bf16",
             extensions & FORMAT_FEATURE_AVX512_VNNI ? '+' : '-',
             extensions & FORMAT_FEATURE_AVX_VNNI ? '+' : '-',
             extensions & FORMAT_FEATURE_AVX512_BF16 ? '+' : '-');
    const char *const settings[][2] = {
        {"target-features", extensions ? features : ""},
        {"target-cpu", llvm_cpu_name(target)},
        {"tune-cpu", target->tune},
        /* Tuning for Intel would otherwise split each 512-bit vector in two. */
        {"prefer-vector-width", "512"},
        {"min-legal-vector-width", "512"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *key = settings[i][0], *value = settings[i][1];
        LLVMAddAttributeAtIndex(p->function, LLVMAttributeFunctionIndex,
                                LLVMCreateStringAttribute(p->context, key, (unsigned)strlen(key),
                                                          value, (unsigned)strlen(value)));
    }
}

static void print_body(printer *p, size_t count)
{
    p->builder = LLVMCreateBuilderInContext(p->context);
    p->entry = LLVMCreateBuilderInContext(p->context);
    LLVMPositionBuilderAtEnd(p->entry, LLVMAppendBasicBlockInContext(p->context, p->function, ""));
    LLVMBasicBlockRef start = new_block(p);
    enter_block(p, start);

    for (kir_value position = 0; position < count; position++)
        p->values[position] = print_instruction(p, position);
    assert(p->depth == 0);

    LLVMBuildRet(p->builder, integer(p, 32, 0));
    LLVMBuildBr(p->entry, start);
    LLVMDisposeBuilder(p->entry);
    LLVMDisposeBuilder(p->builder);
}

bool llvm_print(LLVMModuleRef module, const cpu_target *target, const kir_kernel *kernel)
{
    printer p = {
        .context = LLVMGetModuleContext(module),
        .module = module,
        .has_rounding =
            target->arch != FORMAT_ARCH_X86_64 || target->features & FORMAT_FEATURE_X86_64_V3,
        .target = target,
        .code = kernel->code.items,
        .values = (LLVMValueRef *)calloc(kernel->code.count, sizeof(LLVMValueRef)),
        .blocks = calloc(kernel->code.count, sizeof(open_block)),
    };
    bool allocated = p.values && p.blocks;
    if (allocated) {
        declare_kernel(&p, target, cpu_extensions_used(target, kernel));
        print_body(&p, kernel->code.count);
    }
    free((void *)p.values);
    free(p.blocks);
    return allocated;
}
