/* Tensors, sequences and optionals, as people see them and as a group of ports carries them. */
#ifndef WEIR_TOOLS_WEIR_VALUES_H
#define WEIR_TOOLS_WEIR_VALUES_H

#include "tools/weir/arrays.h"
#include "tools/weir/ports.h"

typedef struct port_value {
    const char *name; /* NULL if the file gives none */
    const char *file;
    bool is_sequence, is_absent;
    VEC(weir_tensor *) tensors;
} port_value;

typedef VEC(port_value) value_list;

/* Reads the kind of value that the group carries: ONNX's SequenceProto or OptionalProto, or a file
 * of one tensor. */
weir_status value_read(arena *a, const char *path, const port_group *group, port_value *out_value);

/* Appends an array for each port of the group. */
weir_status value_pack(arena *a, const port_value *v, const port_group *group, array_list *arrays);

/* `arrays` has one for each of `ports`. */
weir_status values_unpack(arena *a, const port_list *ports, const array_list *arrays,
                          value_list *out_values);

#endif
