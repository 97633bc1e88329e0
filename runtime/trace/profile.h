/* The rows of a profile: one for each launch, and then one for each call, or those of a GPU. */
#ifndef WEIR_RUNTIME_TRACE_PROFILE_H
#define WEIR_RUNTIME_TRACE_PROFILE_H

#include <weir/trace.h>

struct weir_profile {
    weir_program *program;
    size_t row_count;
    weir_profile_row rows[];
};

#endif
