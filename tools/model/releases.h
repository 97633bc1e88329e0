/* The same as runtime/releases.h, for the compiler's types. */
#ifndef WEIR_TOOLS_MODEL_RELEASES_H
#define WEIR_TOOLS_MODEL_RELEASES_H

#include "runtime/releases.h"

#include <weir/compile.h>
#include <weir/import.h>

static inline void free_graph(void *resource)
{
    weir_graph_free(resource);
}

static inline void free_options(void *resource)
{
    weir_options_free(resource);
}

static inline void free_import_options(void *resource)
{
    weir_import_options_free(resource);
}

static inline void free_interface(void *resource)
{
    weir_interface_free(resource);
}

#endif
