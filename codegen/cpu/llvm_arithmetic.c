/* Prints arithmetic, conversions and calls to the C library as LLVM IR. */
#include "codegen/cpu/llvm_printer.h"

#include <assert.h>
#include <stdio.h>

static LLVMValueRef libm_function(const printer *p, ir_op op, int dtype, unsigned arity)
{
    char name[32];
    snprintf(name, sizeof name, "%s%s", op == IR_REM ? "fmod" : ir_op_name(op),
             dtype == WEIR_F32 ? "f" : "");
    LLVMValueRef function = LLVMGetNamedFunction(p->module, name);
    if (function)
        return function;

    LLVMTypeRef real = element_type(p, dtype);
    LLVMTypeRef signature = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, arity, false);
    function = LLVMAddFunction(p->module, name, signature);
    mark_function(p, function, "nounwind");
    mark_function(p, function, "willreturn");
    mark_function(p, function, "memory");    /* none: no kernel reads errno */
    mark_function(p, function, "nobuiltin"); /* or pow(2, x) would import exp2 */
    return function;
}

LLVMValueRef llvm_print_libm(const printer *p, const kir_instruction *in)
{
    unsigned arity = in->b ? 2 : 1;
    LLVMValueRef function = libm_function(p, (ir_op)in->immediate, in->type.dtype, arity);
    LLVMValueRef operands[] = {p->values[in->a], p->values[in->b]};
    if (in->type.lanes == 1)
        return call(p, function, operands);

    LLVMValueRef result = LLVMGetPoison(llvm_type(p, in->type));
    for (int i = 0; i < in->type.lanes; i++) {
        LLVMValueRef lane = integer(p, 32, i), arguments[2];
        for (unsigned j = 0; j < arity; j++)
            arguments[j] = LLVMBuildExtractElement(p->builder, operands[j], lane, "");
        result = LLVMBuildInsertElement(p->builder, result, call(p, function, arguments), lane, "");
    }
    return result;
}

/* LLVM would call the C library for each lane. Adding 2^(fraction bits) rounds instead, and
 * anything as large as that is whole already. */
static LLVMValueRef round_by_addition(const printer *p, ir_op op, kir_type type, LLVMValueRef x)
{
    LLVMBuilderRef b = p->builder;
    LLVMTypeRef real = element_type(p, type.dtype);
    double whole = type.dtype == WEIR_F32 ? 0x1p23 : 0x1p52;
    LLVMValueRef large = repeat(LLVMConstReal(real, whole), type.lanes);
    LLVMValueRef size = apply(p, "llvm.fabs", x, NULL, NULL);
    LLVMValueRef nearest = LLVMBuildFSub(b, LLVMBuildFAdd(b, size, large, ""), large, "");
    nearest = LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOLT, size, large, ""),
                              apply(p, "llvm.copysign", nearest, x, NULL), x, "");
    if (op == IR_ROUND)
        return nearest;
    LLVMValueRef below = LLVMBuildFSub(b, nearest, repeat(LLVMConstReal(real, 1), type.lanes), "");
    return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOLT, x, nearest, ""), below, nearest, "");
}

static LLVMValueRef float_arithmetic(const printer *p, ir_op op, kir_type type, LLVMValueRef x,
                                     LLVMValueRef y)
{
    LLVMBuilderRef b = p->builder;
    switch (op) {
    case IR_ADD:
        return LLVMBuildFAdd(b, x, y, "");
    case IR_SUB:
        return LLVMBuildFSub(b, x, y, "");
    case IR_MUL:
        return LLVMBuildFMul(b, x, y, "");
    case IR_DIV:
        return LLVMBuildFDiv(b, x, y, "");
    case IR_MIN:
        return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOLT, x, y, ""), x, y, "");
    case IR_MAX:
        return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOGT, x, y, ""), x, y, "");
    case IR_LT:
        return LLVMBuildFCmp(b, LLVMRealOLT, x, y, "");
    case IR_LE:
        return LLVMBuildFCmp(b, LLVMRealOLE, x, y, "");
    case IR_EQ:
        return LLVMBuildFCmp(b, LLVMRealOEQ, x, y, "");
    case IR_NEG:
        return LLVMBuildFNeg(b, x, "");
    case IR_ABS:
        return apply(p, "llvm.fabs", x, NULL, NULL);
    case IR_SQRT:
        return apply(p, "llvm.sqrt", x, NULL, NULL);
    default:
        assert(op == IR_FLOOR || op == IR_ROUND);
        if (!p->has_rounding)
            return round_by_addition(p, op, type, x);
        return apply(p, op == IR_FLOOR ? "llvm.floor" : "llvm.roundeven", x, NULL, NULL);
    }
}

static LLVMValueRef integer_arithmetic(const printer *p, ir_op op, bool is_signed, LLVMValueRef x,
                                       LLVMValueRef y)
{
    static const LLVMOpcode opcodes[IR_OP_COUNT][2] = {
        /* unsigned, signed */
        [IR_ADD] = {LLVMAdd, LLVMAdd},   [IR_SUB] = {LLVMSub, LLVMSub},
        [IR_MUL] = {LLVMMul, LLVMMul},   [IR_DIV] = {LLVMUDiv, LLVMSDiv},
        [IR_REM] = {LLVMURem, LLVMSRem}, [IR_AND] = {LLVMAnd, LLVMAnd},
        [IR_OR] = {LLVMOr, LLVMOr},      [IR_XOR] = {LLVMXor, LLVMXor},
        [IR_SHL] = {LLVMShl, LLVMShl},   [IR_SHR] = {LLVMLShr, LLVMAShr},
    };
    LLVMBuilderRef b = p->builder;
    switch (op) {
    case IR_MIN:
        return apply(p, is_signed ? "llvm.smin" : "llvm.umin", x, y, NULL);
    case IR_MAX:
        return apply(p, is_signed ? "llvm.smax" : "llvm.umax", x, y, NULL);
    case IR_LT:
        return LLVMBuildICmp(b, is_signed ? LLVMIntSLT : LLVMIntULT, x, y, "");
    case IR_LE:
        return LLVMBuildICmp(b, is_signed ? LLVMIntSLE : LLVMIntULE, x, y, "");
    case IR_EQ:
        return LLVMBuildICmp(b, LLVMIntEQ, x, y, "");
    case IR_NEG:
        return LLVMBuildNeg(b, x, "");
    case IR_ABS:
        return is_signed ? apply(p, "llvm.abs", x, integer(p, 1, false), NULL) : x;
    default:
        assert(opcodes[op][is_signed]);
        return LLVMBuildBinOp(b, opcodes[op][is_signed], x, y, "");
    }
}

LLVMValueRef llvm_print_arithmetic(const printer *p, const kir_instruction *in)
{
    ir_op op = (ir_op)in->immediate;
    kir_type type = p->code[in->a].type;
    LLVMValueRef x = p->values[in->a], y = p->values[in->b];
    if (dtype_is_float(type.dtype))
        return float_arithmetic(p, op, type, x, y);
    return integer_arithmetic(p, op, dtype_is_signed_integer(type.dtype), x, y);
}

LLVMValueRef llvm_print_convert(const printer *p, const kir_instruction *in)
{
    int from = p->code[in->a].type.dtype, to = in->type.dtype;
    LLVMValueRef x = p->values[in->a];
    LLVMTypeRef type = llvm_type(p, in->type);
    if (!dtype_is_float(from)) {
        bool is_signed = dtype_is_signed_integer(from);
        if (dtype_is_float(to))
            return LLVMBuildCast(p->builder, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type, "");
        return LLVMBuildIntCast2(p->builder, x, type, is_signed, "");
    }
    if (dtype_is_float(to))
        return LLVMBuildFPCast(p->builder, x, type, "");

    /* Out of range is poison to LLVM, which would spread to all that the value touches. */
    LLVMOpcode opcode = dtype_is_signed_integer(to) ? LLVMFPToSI : LLVMFPToUI;
    return LLVMBuildFreeze(p->builder, LLVMBuildCast(p->builder, opcode, x, type, ""), "");
}

/* Calls the x86 intrinsic for vectors of this size. LLVM's releases differ in what they take the
 * lanes of its operands to be. */
static LLVMValueRef call_x86(const printer *p, const char *name, LLVMValueRef *operands,
                             unsigned count)
{
    LLVMValueRef function = intrinsic(p, name, NULL, 0);
    for (unsigned i = 0; i < count; i++)
        operands[i] =
            LLVMBuildBitCast(p->builder, operands[i], LLVMTypeOf(LLVMGetParam(function, i)), "");
    return call(p, function, operands);
}

/* The products of the i16 at one end of each lane, for vectors that no instruction takes. */
static LLVMValueRef multiply_halves(const printer *p, const kir_instruction *in, int shift)
{
    LLVMBuilderRef b = p->builder;
    LLVMValueRef factors[] = {p->values[in->a], p->values[in->b]};
    for (int i = 0; i < 2; i++) {
        factors[i] = LLVMBuildShl(b, factors[i], repeat(integer(p, 32, shift), in->type.lanes), "");
        factors[i] = LLVMBuildAShr(b, factors[i], repeat(integer(p, 32, 16), in->type.lanes), "");
    }
    return LLVMBuildMul(b, factors[0], factors[1], "");
}

LLVMValueRef llvm_print_dot(const printer *p, const kir_instruction *in)
{
    LLVMValueRef x = p->values[in->a], y = p->values[in->b], sums = p->values[in->c];
    weir_dtype factors = (weir_dtype)in->immediate;
    int bits = 32 * in->type.lanes;
    if (target_dot_extension(p->target, factors)) {
        const char *stem = factors == WEIR_BF16 ? "bf16.dpbf16ps"
                           : factors == WEIR_I8 ? ".vpdpbusd"
                                                : ".vpdpwssd";
        char name[48];
        snprintf(name, sizeof name, "llvm.x86.avx512%s.%d", stem, bits);
        return call_x86(p, name, (LLVMValueRef[]){sums, x, y}, 3);
    }

    assert(factors == WEIR_I16 && p->target->arch == FORMAT_ARCH_X86_64);
    uint64_t features = p->target->features;
    const char *name =
        bits == 128                                          ? "llvm.x86.sse2.pmadd.wd"
        : bits == 256 && features & FORMAT_FEATURE_X86_64_V3 ? "llvm.x86.avx2.pmadd.wd"
        : bits == 512 && features & FORMAT_FEATURE_X86_64_V4 ? "llvm.x86.avx512.pmaddw.d.512"
                                                             : NULL;
    LLVMValueRef pairs =
        name ? call_x86(p, name, (LLVMValueRef[]){x, y}, 2)
             : LLVMBuildAdd(p->builder, multiply_halves(p, in, 0), multiply_halves(p, in, 16), "");
    return LLVMBuildAdd(p->builder, sums, pairs, "");
}
