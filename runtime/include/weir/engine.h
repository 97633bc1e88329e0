/* Asynchronous tensors: runs that read what earlier runs have yet to write, or update it in place.
 *
 * Each call that takes variables has its place in one order by the time it returns, and the results
 * are those of doing them one at a time in that order. All of this header is in libweir_rt, and the
 * rules at the top of weir/runtime.h apply. */
#ifndef WEIR_ENGINE_H
#define WEIR_ENGINE_H

#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Holds a tensor, its value. If the last run that was to write it failed or was cancelled, it holds
 * that error too, and whatever reads it fails likewise. Counted by reference. */
typedef struct weir_variable weir_variable;

/* Makes a variable whose first value is `value`, or that has none yet if that is NULL. It retains
 * `value` and never writes to it, and nor may the caller: a write replaces the value, which may
 * change its type and shape. The caller releases *out_variable.
 *
 * A GPU leaves what it writes to the variable on the CPU if `value` is there, and otherwise on the
 * GPU. A checkpoint is restored to the device of `value`. */
WEIR_API weir_status weir_variable_create(weir_tensor *value, weir_variable **out_variable);

/* Makes a variable whose value always lies in `memory`, which it retains, so that a write is copied
 * there and must have its type and shape. Touch the memory only when no run uses the variable, and
 * do not put it under a second variable. It must be on the CPU. */
WEIR_API weir_status weir_variable_create_in(weir_tensor *memory, weir_variable **out_variable);

/* A variable may be released while runs have yet to use it. */
WEIR_API void weir_variable_retain(weir_variable *variable);
WEIR_API void weir_variable_release(weir_variable *variable);

/* The next four return without waiting for their run, except as weir_wait_for_room says. The caller
 * releases *out_run; `out_run` may be NULL. A run that fails changes no value. */

/* Runs `program` on the values of `inputs`, and writes its results to `outputs`. A variable may be
 * among both, but not twice among the outputs. A NULL output is kept by the run alone.
 *
 * Errors: types and shapes are known only when the run starts, so wrong ones fail the run. */
WEIR_API weir_status weir_enqueue(weir_pool *pool, weir_program *program,
                                  weir_variable *const *inputs, size_t input_count,
                                  weir_variable *const *outputs, size_t output_count,
                                  weir_run **out_run);

/* Takes the values that `variables` have at one instant, as the run's outputs. They never change,
 * and must not be written to. No later run waits for more than its own variables' to be taken,
 * which copies nothing except from weir_variable_create_in. */
WEIR_API weir_status weir_fetch(weir_variable *const *variables, size_t count, weir_run **out_run);

/* Gives `variables` their `values` at one instant, and clears their errors. It retains the values,
 * which must not be written to. Where one is NULL, the variable keeps its last good value. */
WEIR_API weir_status weir_assign(weir_variable *const *variables, weir_tensor *const *values,
                                 size_t count, weir_run **out_run);

/* Finishes once every earlier run that reads or writes one of `variables` has, and fails if one of
 * them holds an error. */
WEIR_API weir_status weir_barrier(weir_variable *const *variables, size_t count,
                                  weir_run **out_run);

/* Fetches one value and waits for it: for ever if `nanoseconds` is negative, and otherwise until
 * WEIR_TIMED_OUT. The caller releases *out_value. */
WEIR_API weir_status weir_variable_read(weir_variable *variable, int64_t nanoseconds,
                                        weir_tensor **out_value);

#ifdef __cplusplus
}
#endif

#endif
