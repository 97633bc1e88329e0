/* Runs LLVM's passes and code generator on a printed kernel. */
#include "codegen/cpu/llvm.h"

#include "codegen/compiler_gate.h"
#include "codegen/cpu/llvm_print.h"
#include "codegen/room.h"
#include "runtime/base/sync.h"
#include "runtime/program.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In AArch64's small code model, code must keep its place within a page, and each `adrp` risks an
 * erratum of the Cortex-A53. The tiny model has neither, and a kernel is far below its 1 MiB. */
static const struct {
    const char *triple;
    LLVMCodeModel code_model;
} architectures[] = {
    [FORMAT_ARCH_X86_64] = {"x86_64-unknown-linux-gnu", LLVMCodeModelSmall},
    [FORMAT_ARCH_AARCH64] = {"aarch64-unknown-linux-gnu", LLVMCodeModelTiny},
};

/* Schedules have already unrolled and vectorised, so more passes would only add compile time. */
static const char PASSES[] =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

/* LLVM prints or aborts on a CPU that it does not know, and its C API cannot list them. */
static const struct {
    format_arch arch;
    const char *name;
} known_tunings[] = {
    {FORMAT_ARCH_X86_64, "generic"},        {FORMAT_ARCH_X86_64, "haswell"},
    {FORMAT_ARCH_X86_64, "skylake"},        {FORMAT_ARCH_X86_64, "alderlake"},
    {FORMAT_ARCH_X86_64, "skylake-avx512"}, {FORMAT_ARCH_X86_64, "icelake-server"},
    {FORMAT_ARCH_X86_64, "sapphirerapids"}, {FORMAT_ARCH_X86_64, "znver2"},
    {FORMAT_ARCH_X86_64, "znver3"},         {FORMAT_ARCH_X86_64, "znver4"},
    {FORMAT_ARCH_AARCH64, "generic"},       {FORMAT_ARCH_AARCH64, "cortex-a72"},
    {FORMAT_ARCH_AARCH64, "neoverse-n1"},   {FORMAT_ARCH_AARCH64, "neoverse-v2"},
};

/* libLLVM publishes its lazy globals through atomics that ThreadSanitizer cannot see. */
#if WEIR_TSAN
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:libLLVM";
}
#endif

struct llvm_compiler {
    cpu_target target;
    LLVMTargetMachineRef machine;
    LLVMTargetDataRef layout;
    LLVMPassBuilderOptionsRef pass_options;
};

static pthread_once_t initialised = PTHREAD_ONCE_INIT;
static char host_cpu[64] = "generic";
static atomic_word knows_host_cpu;

static void initialise(void)
{
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();

    char *name = LLVMGetHostCPUName();
    snprintf(host_cpu, sizeof host_cpu, "%s", name);
    LLVMDisposeMessage(name);
    sync_store_release(&knows_host_cpu, true);
}

static weir_status enter_initialised(void)
{
    TRY(compiler_enter());
    pthread_once(&initialised, initialise);
    return NULL;
}

const char *llvm_host_cpu(void)
{
    if (!sync_load_acquire(&knows_host_cpu)) {
        weir_status refusal = enter_initialised();
        if (!refusal)
            compiler_leave();
        weir_status_free(refusal); /* The compile that follows meets it again. */
    }
    return host_cpu;
}

static weir_status check_names(const cpu_target *target)
{
    cpu_target known;
    TRY(target_find(target->name, &known));
    if (strcmp(target->name, known.name) != 0)
        return status_new(WEIR_INVALID_ARGUMENT, "\"%s\" is not an instruction set", target->name);

    for (size_t i = 0; i < COUNT_OF(known_tunings); i++)
        if (target->arch == known_tunings[i].arch &&
            strcmp(target->tune, known_tunings[i].name) == 0)
            return NULL;
    if (target->arch == host_arch() && strcmp(target->tune, llvm_host_cpu()) == 0)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "cannot tune for the CPU \"%s\"", target->tune);
}

/* Consumes `message`. */
static weir_status llvm_failure(char *message)
{
    weir_status status = status_append(status_new(WEIR_INTERNAL, "LLVM failed: "), message);
    LLVMDisposeMessage(message);
    return status;
}

static weir_status make_compiler(const cpu_target *target, llvm_compiler **out_compiler)
{
    const char *triple = architectures[target->arch].triple;
    LLVMTargetRef backend;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &backend, &message))
        return llvm_failure(message);

    llvm_compiler *compiler = malloc(sizeof *compiler);
    if (!compiler)
        return status_out_of_memory();
    compiler->target = *target;
    compiler->machine =
        LLVMCreateTargetMachine(backend, triple, llvm_cpu_name(target), "", LLVMCodeGenLevelDefault,
                                LLVMRelocPIC, architectures[target->arch].code_model);
    compiler->layout = LLVMCreateTargetDataLayout(compiler->machine);
    compiler->pass_options = LLVMCreatePassBuilderOptions();
    *out_compiler = compiler;
    return NULL;
}

weir_status llvm_compiler_new(const cpu_target *target, llvm_compiler **out_compiler)
{
    *out_compiler = NULL;
    TRY(room_check());
    TRY(check_names(target));
    TRY(enter_initialised());
    weir_status status = make_compiler(target, out_compiler);
    compiler_leave();
    return status;
}

void llvm_compiler_free(llvm_compiler *compiler)
{
    if (!compiler)
        return;
    weir_status refusal = compiler_enter();
    if (!refusal) {
        LLVMDisposePassBuilderOptions(compiler->pass_options);
        LLVMDisposeTargetData(compiler->layout);
        LLVMDisposeTargetMachine(compiler->machine);
        compiler_leave();
    }
    weir_status_free(refusal);
    free(compiler);
}

/* Without a handler, LLVM prints a diagnostic, and exits if it is an error. */
static void keep_first_error(LLVMDiagnosticInfoRef diagnostic, void *context)
{
    weir_status *error = context;
    if (!*error && LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
        *error = llvm_failure(LLVMGetDiagInfoDescription(diagnostic));
}

static weir_status optimise(const llvm_compiler *compiler, LLVMModuleRef module)
{
#ifndef NDEBUG
    char *complaint;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &complaint))
        return llvm_failure(complaint);
    LLVMDisposeMessage(complaint);
#endif
    LLVMErrorRef error = LLVMRunPasses(module, PASSES, compiler->machine, compiler->pass_options);
    if (!error)
        return NULL;
    char *message = LLVMGetErrorMessage(error);
    weir_status status = llvm_failure(LLVMCreateMessage(message));
    LLVMDisposeErrorMessage(message);
    return status;
}

static weir_status emit(const llvm_compiler *compiler, LLVMModuleRef module, llvm_format format,
                        llvm_output *output)
{
    LLVMCodeGenFileType type = format == LLVM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMMemoryBufferRef file;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(compiler->machine, module, type, &message, &file))
        return llvm_failure(message);

    output->size = LLVMGetBufferSize(file);
    output->bytes = malloc(output->size);
    if (output->bytes)
        memcpy(output->bytes, LLVMGetBufferStart(file), output->size);
    LLVMDisposeMemoryBuffer(file);
    return output->bytes ? NULL : status_out_of_memory();
}

static weir_status print_module(LLVMModuleRef module, llvm_output *output)
{
    char *text = LLVMPrintModuleToString(module);
    *output = (llvm_output){strdup(text), strlen(text)};
    LLVMDisposeMessage(text);
    return output->bytes ? NULL : status_out_of_memory();
}

static weir_status compile_module(const llvm_compiler *compiler, LLVMModuleRef module,
                                  const kir_kernel *kernel, llvm_format format, llvm_output *output)
{
    LLVMSetTarget(module, architectures[compiler->target.arch].triple);
    LLVMSetModuleDataLayout(module, compiler->layout);
    if (!llvm_print(module, &compiler->target, kernel))
        return status_out_of_memory();
    TRY(optimise(compiler, module));
    return format == LLVM_IR_TEXT ? print_module(module, output)
                                  : emit(compiler, module, format, output);
}

weir_status llvm_compile(llvm_compiler *compiler, const kir_kernel *kernel, llvm_format format,
                         llvm_output *out_output)
{
    *out_output = (llvm_output){0};
    TRY(room_check());
    TRY(compiler_enter());

    /* A context for each kernel, so that its code cannot depend on what was compiled before. */
    weir_status diagnosed = NULL;
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, keep_first_error, (void *)&diagnosed);
    LLVMContextSetDiscardValueNames(context, true);
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext(kernel->name, context);
    weir_status status = compile_module(compiler, module, kernel, format, out_output);
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    compiler_leave();

    if (diagnosed) {
        weir_status_free(status);
        status = diagnosed;
        free(out_output->bytes);
        *out_output = (llvm_output){0};
    }
    return status_context(status, "in a %s kernel", kernel->name);
}

uintptr_t llvm_code_address(void)
{
    return (uintptr_t)LLVMContextCreate;
}
