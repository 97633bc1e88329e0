/* Compiles for this process: once among its threads, and not at all if the cache has the result. */
#include "codegen/cache.h"
#include "codegen/compile.h"
#include "codegen/flight.h"
#include "codegen/image.h"
#include "runtime/cuda/gpu.h"
#include "runtime/program.h"

#include <stdio.h>

typedef struct jit_request {
    const weir_graph *graph;
    const weir_options *options;
    cache cache;
    cache_key key;
    bool has_gpu_target, was_cached;
    weir_status refusal;
} jit_request;

/* Whatever goes wrong with the cache only costs time. */
static bool went_well(weir_status status)
{
    weir_status_free(status);
    return !status;
}

/* Takes over `bytes`. An entry that does not load is removed, so that a good one can follow, unless
 * a GPU refused it: that is then the failure, in r->refusal. */
static bool load_entry(jit_request *r, mapping bytes, weir_program **out_program)
{
    weir_status status = program_from_bytes_on(bytes, r->options->device, out_program);
    if (status && r->has_gpu_target && weir_status_code(status) != WEIR_BAD_FILE) {
        r->refusal = status;
        return true;
    }
    bool has_loaded = went_well(status);
    if (!has_loaded)
        cache_remove(&r->cache, &r->key);
    return has_loaded;
}

/* If it `may_store`, the program comes from the stored file, whose pages processes share. */
static weir_status compile_and_load(jit_request *r, bool may_store, weir_program **out_program)
{
    mapping bytes, stored;
    TRY(compile_to_bytes(r->graph, r->options, &bytes));
    if (!may_store || !went_well(cache_store(&r->cache, &r->key, bytes)) ||
        !cache_map(&r->cache, &r->key, &stored))
        return program_from_bytes_on(bytes, r->options->device, out_program);

    mapping_close(&bytes); /* first, so that the weights are never resident twice */
    return load_entry(r, stored, out_program) ? NULL : compile_and_load(r, false, out_program);
}

static weir_status find_or_compile(void *context, weir_program **out_program)
{
    jit_request *r = context;
    bool has_cache = r->cache.path[0] && went_well(cache_open(&r->cache, true));
    mapping stored;
    r->was_cached =
        has_cache && cache_map(&r->cache, &r->key, &stored) && load_entry(r, stored, out_program);
    weir_status status = r->was_cached ? NULL : compile_and_load(r, has_cache, out_program);
    cache_close(&r->cache);
    (r->was_cached ? image_drop_code : image_release_memory)();
    return status ? status : r->refusal;
}

weir_status compile_to_program(const weir_graph *graph, const weir_options *options,
                               weir_program **out_program, bool *out_was_cached)
{
    *out_program = NULL;
    jit_request r = {.graph = graph, .options = options_or_defaults(options)};
    TRY(compile_check_graph(graph));
    target_list targets;
    TRY(options_targets(r.options, &targets));
    r.has_gpu_target = targets.cuda.count != 0;
    uint32_t architecture;
    TRY(r.options->device >= DEVICE_CUDA ? gpu_architecture(r.options->device, &architecture)
                                         : target_list_check_host(&targets));
    TRY(cache_key_compute(graph, r.options, &r.key));
    weir_status_free(cache_locate(r.options, &r.cache));

    char name[sizeof r.key.digits + sizeof r.cache.path + 16];
    snprintf(name, sizeof name, "%s %d %s", r.key.digits, r.options->device, r.cache.path);
    weir_status status = flight_share(name, find_or_compile, &r, out_program);
    *out_was_cached = r.was_cached;
    return status;
}

weir_status weir_compile(const weir_graph *graph, const weir_options *options,
                         weir_program **out_program)
{
    if (!out_program)
        return missing_argument("out_program");
    bool was_cached;
    return compile_to_program(graph, options, out_program, &was_cached);
}
