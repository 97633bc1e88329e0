/* What a model takes or gives, whether it is compiled yet or not. */
#ifndef WEIR_TOOLS_WEIR_PORTS_H
#define WEIR_TOOLS_WEIR_PORTS_H

#include "runtime/base/arena.h"

#include <weir/import.h>

typedef enum port_role { PORT_REQUIRED, PORT_PINNED, PORT_DEFAULTED } port_role;

typedef struct port_info {
    const char *name;
    weir_dtype dtype;
    int rank; /* -1 if any will do */
    const weir_dim *dims;
    port_role role;
    bool is_inferred; /* the type and shape are only guesses */
} port_info;

typedef VEC(port_info) port_list;

typedef const weir_port *port_getter(const weir_program *program, size_t index);

port_list ports_of_program(arena *a, const weir_program *program, port_getter *get);

/* Such as "f32[batch, 3]". */
const char *port_type_text(arena *a, const port_info *p);

/* Both halves of NAME=FILE may hold '=', so NAME is the longest of the ports' names that fits,
 * unless only a shorter one leaves a file that exists. NULL if none fits. */
const port_info *port_of_pair(const port_list *ports, const char *pair);

/* Says that there is no input of that name, and which is the nearest. */
weir_status unknown_port(arena *a, const port_list *ports, const char *name, const char *place);

/* The ports that carry one tensor, sequence or optional: NAME, NAME#shapes, NAME#present. */
typedef struct port_group {
    const port_info *elements, *shapes, *present; /* the last two may be NULL */
} port_group;

typedef VEC(port_group) group_list;

group_list group_ports(arena *a, const port_list *ports);

#endif
