/* Finds a tensor for each input of a model. */
#ifndef WEIR_TOOLS_WEIR_INPUTS_H
#define WEIR_TOOLS_WEIR_INPUTS_H

#include "tools/weir/model.h"

/* Reads what --inputs and --input name or, with neither, the first data set of a MODEL that is a
 * folder, unless --assume asks for other sizes. */
weir_status inputs_read(arena *a, const model *m, array_list *out_arrays);

/* Matches arrays to inputs by name, and leaves them named and in the model's order. Each input must
 * be given once, with its type, unless it is pinned, has a default or is an optional. */
weir_status inputs_match(arena *a, const model *m, array_list *arrays);

/* Makes seeded inputs on which the model's program runs, with the sizes that --dim or --assume
 * gives. */
weir_status inputs_generate(arena *a, const model *m, weir_tensor ***out_inputs);

#endif
