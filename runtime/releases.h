/* What many files hand to arena_defer, which takes only functions of a `void *`. */
#ifndef WEIR_RUNTIME_RELEASES_H
#define WEIR_RUNTIME_RELEASES_H

#include "runtime/base/file.h"

#include <dirent.h>
#include <weir/engine.h>
#include <weir/trace.h>

static inline void free_status(void *resource)
{
    weir_status_free(resource);
}

static inline void close_mapping(void *resource)
{
    mapping_close(resource);
}

static inline void close_folder(void *resource)
{
    closedir(resource);
}

static inline void release_tensor(void *resource)
{
    weir_tensor_release(resource);
}

static inline void release_program(void *resource)
{
    weir_program_release(resource);
}

static inline void release_variable(void *resource)
{
    weir_variable_release(resource);
}

static inline void release_run(void *resource)
{
    weir_run_release(resource);
}

static inline void free_profile(void *resource)
{
    weir_profile_free(resource);
}

static inline void free_trace(void *resource)
{
    weir_trace_free(resource);
}

#endif
