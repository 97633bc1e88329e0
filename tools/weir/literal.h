/* Tensors and shapes as people type them on a command line. */
#ifndef WEIR_TOOLS_WEIR_LITERAL_H
#define WEIR_TOOLS_WEIR_LITERAL_H

#include "tools/weir/arrays.h"
#include "tools/weir/ports.h"

/* Whether the text is meant as elements, rather than as the name of a file. */
bool literal_is_tensor(const char *text);

/* Such as "1", "0,2", "true" or "[[1, 2], [3, 4]]", of the port's type. Without brackets, the port
 * decides between a scalar and a vector. */
weir_status literal_tensor(arena *a, const char *text, const port_info *p,
                           weir_tensor **out_tensor);

/* Such as "1,3,224,224", "1x3x224x224", "(batch, 3, ?, ?)" or "i32[batch, seq]". It sets the rank,
 * the dims, and the type if there is one. */
weir_status literal_shape(arena *a, const char *text, port_info *out_port);

#endif
