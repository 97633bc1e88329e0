/* What one set of feeds makes of a model: which inputs are compiled in, and how. */
#ifndef WEIR_TOOLS_MODEL_VARIANT_H
#define WEIR_TOOLS_MODEL_VARIANT_H

#include "tools/model/model.h"

/* One declared input's part in a variant. */
typedef struct variant_input {
    weir_tensor *tensor; /* NULL if it is not fed */
    uint32_t fixed;      /* as for model_input's `needs` */
    bool is_exposed;     /* it overrides a default */
    bool is_reshaped;    /* its rank and type come from the tensor, and not from the model */
} variant_input;

typedef struct variant {
    weir_model *model;
    variant_input *inputs;
    program_key key; /* zero for the general program */
    variant_input room[16];
} variant;

/* Matches the feeds to the inputs. The caller ends *out_variant, whatever the outcome. */
weir_status variant_begin(weir_model *model, const weir_feed *feeds, size_t feed_count,
                          variant *out_variant);
void variant_end(variant *v);

/* Decides the rest from what the model has learnt so far. */
weir_status variant_decide(variant *v, bool is_retry);

/* A program's inputs are the declared ones, in order, less those that are compiled in. */
weir_status variant_gather_inputs(const variant *v, weir_tensor **out_inputs, size_t *out_count);

/* Checks the feeds against the sizes that the file or the options fix. */
weir_status variant_check_fixed_sizes(const variant *v);

weir_status variant_import(const variant *v, bool keeps_names, weir_graph **out_graph);

/* The model's options, less any fixed size that has left the graph with the inputs that had it.
 * They are borrowed but for the sizes, which the caller clears, whatever the outcome. */
weir_status variant_options(const weir_model *model, const weir_graph *g,
                            weir_options *out_options);

/* Imports and compiles it. The model learns from the import, so after a failure it may be worth
 * deciding again. */
weir_status variant_compile(const variant *v, weir_program **out_program, bool *out_was_cached);

#endif
