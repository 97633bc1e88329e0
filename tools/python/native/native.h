/* What the files of the extension share. It uses only Python's stable ABI and Weir's public API.
 *
 * A function that gives NULL or false has set a Python exception. No worker ever takes the GIL. */
#ifndef WEIR_PYTHON_NATIVE_H
#define WEIR_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <weir/checkpoint.h>
#include <weir/compile.h>
#include <weir/engine.h>
#include <weir/import.h>

/* Python's tables hold functions of every type as one. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ------------------------------------------------------------------------------ */

/* Frees a status, and raises it if it is a failure. */
bool succeeded(weir_status status);

/* Raises InvalidArgumentError, and gives false. The format is that of PyUnicode_FromFormat. */
bool refuse(const char *format, ...);

/* Calls a function of the package. The format is that of Py_BuildValue, for a tuple. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);

/* A name from a model, which need not be UTF-8. */
PyObject *text_of(const char *text);

/* Steals `item`, which may be NULL. On failure, clears *tuple. */
void fill_tuple(PyObject **tuple, size_t index, PyObject *item);

/* The end of every tp_dealloc. */
void free_object(PyObject *object);

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);

/* ---- program.c ----------------------------------------------------------------------------- */

/* The main thread's last run, from which it judges whether the next is too long to stay in. */
typedef struct last_run {
    double seconds; /* infinite before the first */
    double *sizes;
} last_run;

typedef struct program_object {
    PyObject base;
    weir_program *program;
    int threads;                  /* as asked for */
    unsigned long born, resolved; /* the pools' epoch when it was made, and when `pool` was found */
    weir_pool *pool;
    size_t input_count, output_count;
    PyObject *input_names;  /* a tuple */
    PyObject *input_places; /* a dict, by name */
    PyObject *array_types;  /* a tuple of each output's class and dtype */
    PyObject *outputs_type; /* a subclass of tuple */
    last_run last;
} program_object;

bool add_programs(PyObject *module);

/* Takes over the reference, for the constructor of Program. */
PyObject *program_capsule(weir_program *program);

/* ---- pools.c ------------------------------------------------------------------------------- */

bool add_pools(PyObject *module);

/* 0, for every core, except in a worker that has been granted only some. */
int compile_thread_count(void);

/* Brings p->pool up to date, since a fork or weir.set_threads may have changed it. */
bool pool_refresh(program_object *p);

/* ---- memory.c ------------------------------------------------------------------------------ */

bool add_memory(PyObject *module);

/* An array, or on a GPU a DeviceArray, that retains the tensor.
 * `class_and_dtype` may be NULL, which is slower. */
PyObject *array_over(weir_tensor *tensor, PyObject *class_and_dtype, bool is_read_only);

/* Borrowed from a Memory or a DeviceArray. */
weir_tensor *tensor_of(PyObject *memory);

/* `device` may be NULL, for that of `source`. */
weir_tensor *copy_tensor(const weir_tensor *source, const char *device);

PyObject *shape_of(const weir_tensor *tensor);

/* ---- devices.c ----------------------------------------------------------------------------- */

bool add_devices(PyObject *module);

static inline bool is_gpu(const char *device)
{
    return strcmp(device, "cpu") != 0;
}

/* Retains the tensor. */
PyObject *device_array_over(weir_tensor *tensor);

/* Borrowed. NULL, with no exception, unless `object` is a DeviceArray. */
weir_tensor *device_tensor_of(PyObject *object);

/* Takes the tensor out of a DLPack capsule that was made for the default stream. */
weir_status tensor_from_capsule(PyObject *capsule, weir_tensor **out_tensor);

/* ---- arrays.c ------------------------------------------------------------------------------ */

/* A run's inputs: tensors over memory that the views, or else DLPack, keep in place. Where there is
 * no tensor, the view holds a Variable. */
typedef struct inputs {
    size_t count;
    Py_buffer *views;
    weir_tensor **tensors;
    PyObject *out; /* that keyword's value, or NULL */
    bool has_variables;
} inputs;

bool add_arrays(PyObject *module);

/* Takes one mapping, or arrays by position and keyword, as a vectorcall passes them. */
bool inputs_take(const program_object *p, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, inputs *out_inputs);

/* May be called again. */
void inputs_release(inputs *in);

/* A tuple of arrays, each of which retains its tensor. `targets` is NULL or from targets_take, and
 * an array that is also a variable's value is read-only. */
PyObject *arrays_over(const program_object *p, weir_tensor *const *outputs, PyObject *targets);

/* ---- variables.c --------------------------------------------------------------------------- */

bool add_variables(PyObject *module);

bool is_variable(PyObject *object);

/* A Variable that retains `handle`, whose last write has this type. */
PyObject *variable_over(weir_variable *handle, weir_dtype dtype, int rank);

/* The handles of a tuple of Variables. Free them with PyMem_Free. */
weir_variable **handles_of(PyObject *variables);

/* After a write whose type only the variable's value can tell. */
void forget_type(PyObject *variable);

/* A tuple with, for each output, the Variable that in->out names for it, or else None. */
PyObject *targets_take(const program_object *p, const inputs *in);

/* Buffers among the inputs are read where they are, until the run has ended. */
bool enqueue_run(const program_object *p, const inputs *in, PyObject *targets, weir_run **out_run);

/* Takes over `in`, and gives a Variable for each output. */
PyObject *enqueue(program_object *p, inputs *in);

/* ---- checkpoints.c ------------------------------------------------------------------------- */

bool add_checkpoints(PyObject *module);

/* Borrowed from a tuple of bytes, and followed by NULL. Free the array with PyMem_Free. */
const char **strings_of(PyObject *tuple);

/* Borrowed from what load_checkpoint gave. */
const weir_checkpoint *checkpoint_of(PyObject *capsule);

/* ---- waits.c ------------------------------------------------------------------------------- */

/* About the longest that Ctrl-C goes unanswered. */
#define PATIENCE_SECONDS 0.05

bool add_waits(void);

double now(void);

/* The only one on which Python handles signals. */
bool is_main_thread(void);

/* Calls attempt(context, nanoseconds) without the GIL, and sets *out_status to what that gives,
 * until it is not WEIR_TIMED_OUT or `seconds` have passed. Fails only if a signal handler raises.
 */
bool keep_trying(weir_status (*attempt)(void *context, int64_t nanoseconds), void *context,
                 double seconds, weir_status *out_status);

/* After this, the thread's next submission is not held back, and so may keep the GIL. */
bool wait_for_room(double seconds);

/* None is for ever. */
bool seconds_of(PyObject *timeout, double *out_seconds);

/* ---- run.c --------------------------------------------------------------------------------- */

typedef struct run_object run_object;
struct run_object {
    PyObject base;
    weir_run *run;
    program_object *program; /* NULL for a run of no program */
    size_t output_count;
    inputs in;         /* until the run is seen to have ended */
    PyObject *targets; /* NULL unless it writes to variables */
    atomic_bool is_given_up;
    PyObject *on_finish;
    run_object *next_finished;
};

bool add_runs(PyObject *module);

/* Each takes over `in`. */
PyObject *run_now(program_object *p, inputs *in);
PyObject *run_later(program_object *p, inputs *in, PyObject *on_finish);

/* Raises `status`, or takes over a run whose outputs are variables' values. */
PyObject *run_adopt(weir_status status, weir_run *run, size_t output_count);

/* ---- settle.c ------------------------------------------------------------------------------ */

/* Programs' runs, on all pools. */
extern atomic_long runs_in_flight;

bool add_settling(void);

bool start_settling(void);

/* Keeps the run, and so its inputs, alive until it has ended, and then calls its `on_finish`. */
void settle_when_finished(run_object *self);

/* Counts in runs_in_flight a run that holds nothing of Python's. */
void count_until_finished(weir_run *run);

/* ---- graph.c ------------------------------------------------------------------------------- */

typedef struct graph_object {
    PyObject base;
    weir_graph *graph;
    weir_value *values; /* Python knows a value by its index here */
    size_t value_count, value_capacity;
} graph_object;

bool add_graphs(PyObject *module);

/* Gives the value whose handle function(graph, ((name, handle), ...)) makes of the outputs. */
weir_value graph_lend(weir_graph *graph, PyObject *function);

/* ---- trace.c ------------------------------------------------------------------------------- */

bool add_traces(PyObject *module);

/* Takes over `in`, and gives a tuple for each row. */
PyObject *profile_now(program_object *p, inputs *in, long run_count);

/* ---- compile.c ----------------------------------------------------------------------------- */

PyObject *graph_compile(graph_object *self, PyObject *args);

#endif
