/* What the files of the extension share. It uses only Python's stable ABI and Weir's public API.
 *
 * A function that gives NULL or false has set a Python exception. No worker ever takes the GIL. */
#ifndef WEIR_PYTHON_NATIVE_H
#define WEIR_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <weir/compile.h>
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

/* ---- arrays.c ------------------------------------------------------------------------------ */

/* A run's inputs: tensors over memory that the views, or else DLPack, keep in place. */
typedef struct inputs {
    size_t count;
    Py_buffer *views;
    weir_tensor **tensors;
} inputs;

bool add_arrays(PyObject *module);

/* Takes one mapping, or arrays by position and keyword, as a vectorcall passes them. */
bool inputs_take(const program_object *p, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, inputs *out_inputs);

/* May be called again. */
void inputs_release(inputs *in);

/* A tuple of arrays, each of which retains its tensor. */
PyObject *arrays_over(const program_object *p, weir_tensor *const *outputs);

/* ---- run.c --------------------------------------------------------------------------------- */

bool add_runs(PyObject *module);

/* Each takes over `in`. */
PyObject *run_now(program_object *p, inputs *in);
PyObject *run_later(program_object *p, inputs *in, PyObject *on_finish);

/* ---- graph.c ------------------------------------------------------------------------------- */

typedef struct graph_object {
    PyObject base;
    weir_graph *graph;
    PyObject *source;   /* the bytes that it was imported from, if any */
    weir_value *values; /* Python knows a value by its index here */
    size_t value_count, value_capacity;
} graph_object;

bool add_graphs(PyObject *module);

/* ---- compile.c ----------------------------------------------------------------------------- */

PyObject *graph_compile(graph_object *self, PyObject *args);

#endif
