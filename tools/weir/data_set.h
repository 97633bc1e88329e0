/* The ONNX backend-test layout: test_data_set_N/{input,output}_K.pb beside a model. */
#ifndef WEIR_TOOLS_WEIR_DATA_SET_H
#define WEIR_TOOLS_WEIR_DATA_SET_H

#include "tools/weir/model.h"
#include "tools/weir/values.h"

/* The paths of a folder's data sets, in numeric order. */
weir_status list_data_sets(arena *a, const char *folder, text_list *out_paths);

/* Files are matched by name if their names are the model's, and otherwise by number. */

/* Appends the inputs, under the model's names. Those that need not be given may be left out. */
weir_status data_set_inputs(arena *a, const model *m, const char *folder, array_list *arrays);

/* One value for each tensor, sequence or optional that `ports` carry, in their order. */
weir_status data_set_outputs(arena *a, const port_list *ports, const char *folder,
                             value_list *out_values);

#endif
