/* What the printer's files share: its state, and shorthand for LLVM's types and calls. */
#ifndef WEIR_CODEGEN_CPU_LLVM_PRINTER_H
#define WEIR_CODEGEN_CPU_LLVM_PRINTER_H

#include "codegen/target.h"
#include "ir/kernel.h"

#include <llvm-c/Core.h>
#include <string.h>

enum { MAX_LANES = 64 };

/* A `for` or `if` whose end is still to come. */
typedef struct open_block {
    kir_value opener;
    LLVMBasicBlockRef after;
    LLVMBasicBlockRef otherwise; /* an `if`'s, until it is entered */
} open_block;

typedef struct printer {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMValueRef function;
    LLVMBuilderRef builder;
    LLVMBuilderRef entry; /* for what is valid throughout the kernel */
    bool has_rounding;    /* whether floor and round are instructions */
    const cpu_target *target;
    const kir_instruction *code;
    LLVMValueRef *values; /* by position; that of KIR_NO_VALUE is NULL */
    open_block *blocks;
    size_t depth;
    kir_value newest_loop;
} printer;

/* ---- Types and constants ------------------------------------------------------------------ */

static inline LLVMTypeRef integer_type(const printer *p, unsigned bits)
{
    return LLVMIntTypeInContext(p->context, bits);
}

static inline unsigned bits_of(int dtype)
{
    return dtype == WEIR_BOOL ? 1 : 8 * (unsigned)dtype_size(dtype);
}

static inline LLVMTypeRef element_type(const printer *p, int dtype)
{
    switch (dtype) {
    case KIR_POINTER:
        return LLVMPointerTypeInContext(p->context, 0);
    case WEIR_F32:
        return LLVMFloatTypeInContext(p->context);
    case WEIR_F64:
        return LLVMDoubleTypeInContext(p->context);
    default:
        return integer_type(p, bits_of(dtype));
    }
}

static inline LLVMTypeRef llvm_type(const printer *p, kir_type type)
{
    LLVMTypeRef element = element_type(p, type.dtype);
    return type.lanes == 1 ? element : LLVMVectorType(element, type.lanes);
}

static inline LLVMValueRef integer(const printer *p, unsigned bits, int64_t value)
{
    return LLVMConstInt(integer_type(p, bits), (uint64_t)value & (UINT64_MAX >> (64 - bits)), 0);
}

static inline LLVMValueRef repeat(LLVMValueRef scalar, unsigned lanes)
{
    LLVMValueRef elements[MAX_LANES];
    for (unsigned i = 0; i < lanes; i++)
        elements[i] = scalar;
    return lanes == 1 ? scalar : LLVMConstVector(elements, lanes);
}

/* ---- Functions ---------------------------------------------------------------------------- */

static inline LLVMAttributeRef attribute(const printer *p, const char *name, uint64_t value)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    return LLVMCreateEnumAttribute(p->context, kind, value);
}

static inline void mark_function(const printer *p, LLVMValueRef function, const char *name)
{
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute(p, name, 0));
}

static inline LLVMValueRef intrinsic(const printer *p, const char *name, LLVMTypeRef *overloads,
                                     size_t count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return LLVMGetIntrinsicDeclaration(p->module, id, overloads, count);
}

/* Passes as many of the arguments as the function takes. */
static inline LLVMValueRef call(const printer *p, LLVMValueRef function, LLVMValueRef *arguments)
{
    return LLVMBuildCall2(p->builder, LLVMGlobalGetValueType(function), function, arguments,
                          LLVMCountParams(function), "");
}

/* Calls an intrinsic that is overloaded on the type of its first argument. */
static inline LLVMValueRef apply(const printer *p, const char *name, LLVMValueRef a, LLVMValueRef b,
                                 LLVMValueRef c)
{
    LLVMTypeRef type = LLVMTypeOf(a);
    return call(p, intrinsic(p, name, &type, 1), (LLVMValueRef[]){a, b, c});
}

/* ---- Arithmetic --------------------------------------------------------------------------- */

LLVMValueRef llvm_print_libm(const printer *p, const kir_instruction *in);
LLVMValueRef llvm_print_arithmetic(const printer *p, const kir_instruction *in);
LLVMValueRef llvm_print_dot(const printer *p, const kir_instruction *in);
LLVMValueRef llvm_print_convert(const printer *p, const kir_instruction *in);

#endif
