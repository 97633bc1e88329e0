/* Makes profiles, and names their rows. */
#include "runtime/trace/profile.h"

#include "runtime/cuda/hooks.h"
#include "runtime/loaded.h"

#include <stdlib.h>

static void name_rows(weir_profile *profile)
{
    const executable *e = &profile->program->e;
    for (size_t i = 0; i < profile->row_count; i++)
        profile->rows[i] = (weir_profile_row){-1, "", .origin = ""};
    for (const format_step *step = e->steps; step < e->steps + e->rows[FORMAT_STEPS]; step++) {
        bool is_call = step->kind == FORMAT_STEP_CALL && !profile->program->cuda;
        if (is_call || step->kind == FORMAT_STEP_LAUNCH)
            profile->rows[(is_call ? e->rows[FORMAT_LAUNCHES] : 0) + step->row] =
                (weir_profile_row){step - e->steps, e->strings + executable_step_name(e, step),
                                   .origin = e->strings + step->origin};
    }
    if (profile->program->cuda)
        cuda_name_profile_rows(e, profile->rows);
}

weir_status weir_profile_create(weir_program *program, weir_profile **out_profile)
{
    *out_profile = NULL;
    if (!program)
        return status_new(WEIR_INVALID_ARGUMENT, "the program is NULL");
    const executable *e = &program->e;
    size_t count = e->rows[FORMAT_LAUNCHES] +
                   (program->cuda ? cuda_profile_row_count(e) : e->rows[FORMAT_CALLS]);
    weir_profile *profile = malloc(sizeof *profile + count * sizeof(weir_profile_row));
    if (!profile)
        return status_out_of_memory();
    weir_program_retain(program);
    profile->program = program;
    profile->row_count = count;
    name_rows(profile);
    *out_profile = profile;
    return NULL;
}

void weir_profile_free(weir_profile *profile)
{
    if (profile)
        weir_program_release(profile->program);
    free(profile);
}

size_t weir_profile_row_count(const weir_profile *profile)
{
    return profile->row_count;
}

const weir_profile_row *weir_profile_row_at(const weir_profile *profile, size_t index)
{
    return index < profile->row_count ? &profile->rows[index] : NULL;
}
