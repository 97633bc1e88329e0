/* Modules, their functions, and launches. */
#include "tests/cuda/stand_in/launch.h"

#include "runtime/format.h"
#include "tests/cuda/stand_in/grid.h"
#include "tests/cuda/stand_in/host_compiler.h"
#include "tests/cuda/stand_in/image.h"
#include "tests/cuda/stand_in/memory.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The least that any GPU from sm_80 on allows, with a driver of CUDA 12.0. */
enum { PLAIN_SHARED_BYTES = 48 << 10, MAX_SHARED_BYTES = 99 << 10, MAX_ARGUMENT_BYTES = 4096 };

/* The keys of a launch's `extra`. */
#define EXTRA_BUFFER ((void *)1)
#define EXTRA_SIZE ((void *)2)

struct CUmod_st {
    cu_context context;
    void *library; /* NULL once it is unloaded */
    size_t pending_launches;
    cu_function functions;
};

struct CUfunc_st {
    cu_module module;
    const gpu_kernel *kernel;
    unsigned shared_limit;
    cu_function next;
};

/* ---- Modules ------------------------------------------------------------------------------ */

/* A cubin runs on later GPUs of its own major version, and PTX on any later one. */
static cu_result text_of(const char *image, const char **out_text)
{
    bool is_cubin = strncmp(image, CUBIN_MARK, strlen(CUBIN_MARK)) == 0;
    if (!is_cubin && strncmp(image, PTX_MARK, strlen(PTX_MARK)) != 0)
        return INVALID_IMAGE;
    char *end;
    long needed = strtol(image + strlen(is_cubin ? CUBIN_MARK : PTX_MARK), &end, 10);
    int present = current_context()->architecture;
    *out_text = end + 1;
    return needed > present || (is_cubin && needed / 10 != present / 10) ? NO_BINARY_FOR_GPU : 0;
}

cu_result cuModuleLoadData(cu_module *out_module, const void *image)
{
    ENTER(cuModuleLoadData, NEEDS_CONTEXT);
    const char *text;
    CHECK(text_of(image, &text));
    pthread_mutex_unlock(&state.lock);
    void *library = compile_for_host(text);
    void (*attach)(gpu_state *) = library ? dlsym(library, "stand_in_attach") : NULL;
    pthread_mutex_lock(&state.lock);
    if (!attach)
        return INVALID_IMAGE;
    attach(&gpu);
    *out_module = handle_new(sizeof **out_module);
    **out_module = (struct CUmod_st){.context = current_context(), .library = library};
    state.counts.modules++;
    return 0;
}

static cu_result check_module(cu_module module)
{
    if (!module || !module->library)
        return violation(INVALID_HANDLE, "the module is not loaded");
    if (module->context != current_context())
        return violation(INVALID_HANDLE, "the module is of device %d, but %d is current",
                         module->context->ordinal, current_context()->ordinal);
    return 0;
}

cu_result cuModuleUnload(cu_module module)
{
    ENTER(cuModuleUnload, NEEDS_CONTEXT);
    CHECK(check_module(module));
    if (module->pending_launches)
        return violation(INVALID_VALUE, "the module's kernels have not all finished");
    dlclose(module->library);
    module->library = NULL;
    state.counts.modules--;
    return 0;
}

cu_result cuModuleGetFunction(cu_function *out_function, cu_module module, const char *name)
{
    ENTER(cuModuleGetFunction, NEEDS_CONTEXT);
    CHECK(check_module(module));
    const gpu_kernel *kernel = dlsym(module->library, name);
    if (!kernel)
        return NOT_FOUND;
    cu_function f = module->functions;
    while (f && f->kernel != kernel)
        f = f->next;
    if (!f) {
        f = handle_new(sizeof *f);
        *f = (struct CUfunc_st){module, kernel, PLAIN_SHARED_BYTES, module->functions};
        module->functions = f;
    }
    *out_function = f;
    return 0;
}

cu_result cuFuncSetAttribute(cu_function function, int attribute, int value)
{
    ENTER(cuFuncSetAttribute, NEEDS_CONTEXT);
    CHECK(check_module(function->module));
    if (attribute != CU_MAX_DYNAMIC_SHARED_BYTES || value < 0 || value > MAX_SHARED_BYTES)
        return violation(INVALID_VALUE, "attribute %d cannot be %d", attribute, value);
    function->shared_limit = value;
    return 0;
}

/* ---- Launches ----------------------------------------------------------------------------- */

static cu_result check_limits(const cu_kernel_node *asked)
{
    const gpu_kernel *kernel = asked->function->kernel;
    if (asked->grid[1] != 1 || asked->grid[2] != 1 || asked->block[1] != 1 || asked->block[2] != 1)
        return violation(INVALID_VALUE, "%s: kernels count only along x", kernel->name);
    if (!asked->grid[0] || asked->grid[0] > INT32_MAX)
        return violation(INVALID_VALUE, "%s cannot have %u blocks", kernel->name, asked->grid[0]);
    if (!asked->block[0] || asked->block[0] > kernel->max_threads ||
        asked->block[0] > MAX_BLOCK_THREADS)
        return violation(INVALID_VALUE, "%s cannot have %u threads", kernel->name, asked->block[0]);
    if (asked->shared_bytes > asked->function->shared_limit)
        return violation(INVALID_VALUE, "%s asks for %u bytes of shared memory, but may have %u",
                         kernel->name, asked->shared_bytes, asked->function->shared_limit);
    if (kernel->argument_bytes > MAX_ARGUMENT_BYTES)
        return violation(INVALID_VALUE, "%s cannot have an argument of %u bytes", kernel->name,
                         kernel->argument_bytes);
    return 0;
}

cu_result launch_make(const cu_kernel_node *asked, launch *out_launch)
{
    CHECK(check_module(asked->function ? asked->function->module : NULL));
    CHECK(check_limits(asked));
    size_t bytes = asked->function->kernel->argument_bytes, given = asked->parameters ? bytes : 0;
    const void *argument = asked->parameters ? asked->parameters[0] : NULL;
    for (void **pair = asked->extra; pair && *pair; pair += 2)
        if (*pair == EXTRA_BUFFER)
            argument = pair[1];
        else if (*pair == EXTRA_SIZE)
            given = *(size_t *)pair[1];
    if (!argument || given != bytes || (asked->parameters && asked->extra))
        return violation(INVALID_VALUE, "%s takes one argument, of %zu bytes",
                         asked->function->kernel->name, bytes);
    *out_launch = (launch){asked->function,
                           asked->grid[0],
                           asked->block[0],
                           asked->shared_bytes,
                           memcpy(resized(NULL, bytes), argument, bytes),
                           bytes / sizeof(uint64_t)};
    return 0;
}

typedef struct {
    work work;
    cu_module module;
    grid grid;
    uint64_t words[]; /* and then the grid's memories */
} queued_launch;

static void run_launch(work *self, cu_stream stream)
{
    queued_launch *q = (queued_launch *)self;
    if (!stream->context->ruin && counts_down(&state.failing_kernel))
        stream->context->ruin = LAUNCH_FAILED;
    if (!stream->context->ruin) {
        q->grid.seed = next_random();
        q->grid.is_barrier_dropped = state.dropped_barrier ? is_barrier_dropped : NULL;
        pthread_mutex_unlock(&state.lock);
        const char *failure = grid_run(&q->grid);
        pthread_mutex_lock(&state.lock);
        state.counts.kernels_run++;
        if (failure)
            stream->context->ruin = violation(ILLEGAL_ADDRESS, "%s", failure);
    }
    q->module->pending_launches--;
}

/* Puts the host's addresses in place of the device's. */
static cu_result translate(queued_launch *q, span *memories, cu_stream stream)
{
    for (size_t i = 0; i < FORMAT_WORD_COUNT + q->grid.kernel->buffer_count; i++) {
        if (i == FORMAT_WORD_TAG || !q->words[i])
            continue;
        char *bytes;
        CHECK(memory_use(q->words[i], 0, stream->context, stream, &bytes,
                         &memories[q->grid.memory_count++]));
        q->words[i] = (uintptr_t)bytes;
    }
    return 0;
}

cu_result launch_push(const launch *l, cu_stream stream)
{
    CHECK(check_module(l->function->module)); // NOLINT(*NullDereference): launch_make has checked
    queued_launch *q = resized(NULL, sizeof *q + l->word_count * (sizeof *q->words + sizeof(span)));
    span *memories = (span *)(q->words + l->word_count);
    *q = (queued_launch){{.run = run_launch},
                         l->function->module,
                         {l->function->kernel, l->block_count, l->thread_count, l->shared_bytes,
                          q->words, .memories = memories}};
    memcpy(q->words, l->words, l->word_count * sizeof *q->words);
    cu_result result = translate(q, memories, stream);
    if (result) {
        free(q);
        return result;
    }
    q->module->pending_launches++;
    stream_push(stream, &q->work);
    return 0;
}

cu_result cuLaunchKernel(cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, cu_stream stream, void **parameters, void **extra)
{
    ENTER(cuLaunchKernel, NEEDS_CONTEXT);
    CHECK(stream_open(&stream));
    cu_kernel_node asked = {function,
                            {grid_x, grid_y, grid_z},
                            {block_x, block_y, block_z},
                            shared_bytes,
                            parameters,
                            .extra = extra};
    launch l = {0};
    CHECK(launch_make(&asked, &l));
    cu_result result = launch_push(&l, stream);
    free(l.words);
    return result;
}
