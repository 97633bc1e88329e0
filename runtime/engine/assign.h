/* An assignment that looks before it writes. */
#ifndef WEIR_RUNTIME_ENGINE_ASSIGN_H
#define WEIR_RUNTIME_ENGINE_ASSIGN_H

#include <weir/engine.h>

/* Sees each variable's last good value, or NULL. It must not wait. */
typedef struct assign_check {
    weir_status (*run)(void *context, weir_tensor *const *old_values);
    void *context;
} assign_check;

/* Like weir_assign. Unless this call fails, the check runs exactly once, in the assignment's turn.
 * If it fails, so does the run, and the variables stay just as they were. */
weir_status assign_if(weir_variable *const *variables, weir_tensor *const *values, size_t count,
                      assign_check check, weir_run **out_run);

/* The device on which a variable's values belong, or DEVICE_ANY. */
int variable_home(const weir_variable *variable);

#endif
