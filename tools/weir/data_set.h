/* The ONNX backend-test layout: test_data_set_N/{input,output}_K.pb beside a model. */
#ifndef WEIR_TOOLS_WEIR_DATA_SET_H
#define WEIR_TOOLS_WEIR_DATA_SET_H

#include "tools/weir/model.h"

/* The paths of a folder's data sets, in numeric order. */
weir_status list_data_sets(arena *a, const char *folder, text_list *out_paths);

typedef enum { DATA_SET_INPUTS, DATA_SET_OUTPUTS } data_set_side;

/* Gives one array for each of the model's inputs or outputs, in its order and under its names.
 * Files are matched by name if their names are the model's, and otherwise by number. */
weir_status data_set_read(arena *a, const model *m, const char *folder, data_set_side side,
                          array_list *out_arrays);

#endif
