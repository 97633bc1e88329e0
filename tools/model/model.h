/* What a weir_model holds. */
#ifndef WEIR_TOOLS_MODEL_MODEL_H
#define WEIR_TOOLS_MODEL_MODEL_H

#include "frontend/job.h"
#include "tools/model/program_table.h"
#include "tools/model/source.h"

#include <weir/model.h>

/* What must be compiled in of an input: a bit for the size of each axis, and this one. */
enum { NEED_VALUE = 1 << WEIR_MAX_RANK };

/* A declared input, as the caller's options leave it. */
typedef struct model_input {
    const weir_declared *declared;
    const import_setting *pin; /* NULL unless the options pin it */
    bool is_optional;          /* the general program does without it */
    bool is_inferred;          /* a feed may have another shape or type */
    int rank;                  /* -1 if nothing says */
    weir_dim *dims;            /* with the sizes that the options fix */

    /* Learnt from imports, and only ever added to: what every run needs, and what one needs that
     * has broken an assumption. */
    atomic_word needs, retry_needs;
} model_input;

struct weir_model {
    arena *arena;
    model_source source;
    weir_import_options *import_options;
    weir_options *options;
    weir_interface *interface;
    model_input *inputs;
    size_t input_count;
    map inputs_by_name;
    atomic_pointer first_graph; /* from opening, until the general program's compile takes it */
    program_table programs;
};

/* Notes what an import with this outcome has found that the inputs need. Says if it needs any. */
bool model_learn(weir_model *model, const weir_interface *interface, bool has_failed);

/* weir_model_select, which also says whether this thread took the program from the disk cache. */
weir_status model_select(weir_model *model, const weir_feed *feeds, size_t feed_count,
                         bool is_retry, weir_program **out_program, bool *out_was_cached);

#endif
