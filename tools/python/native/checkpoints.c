/* Saves, loads and restores checkpoints, without the GIL. */
#include "native.h"

static const char capsule_name[] = "weir_checkpoint";

const weir_checkpoint *checkpoint_of(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, capsule_name);
}

const char **strings_of(PyObject *tuple)
{
    const char **strings = PyMem_Calloc((size_t)PyTuple_Size(tuple) + 1, sizeof(char *));
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < PyTuple_Size(tuple); i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &strings[i])) {
            PyMem_Free((void *)strings);
            return NULL;
        }
    }
    return strings;
}

typedef struct {
    size_t count;
    const char **names;
    weir_variable **variables;
} named_variables;

/* Call named_free afterwards, even if this fails. */
static bool named_take(PyObject *names, PyObject *variables, named_variables *out)
{
    *out = (named_variables){.count = (size_t)PyTuple_Size(names)};
    if (PyTuple_Size(names) != PyTuple_Size(variables))
        return refuse("there must be one name for each variable");
    out->names = strings_of(names);
    out->variables = out->names ? handles_of(variables) : NULL;
    return out->variables;
}

static void named_free(named_variables *named)
{
    PyMem_Free((void *)named->names);
    PyMem_Free((void *)named->variables);
}

typedef struct {
    const char *path;
    int format;
    named_variables named;
    const char **metadata;
    weir_run *run;
} saving;

static weir_status try_to_save(void *context, int64_t nanoseconds)
{
    saving *s = context;
    return weir_checkpoint_save(s->path, (weir_checkpoint_format)s->format, s->named.names,
                                s->named.variables, s->named.count, s->metadata, nanoseconds,
                                &s->run);
}

static PyObject *save_checkpoint(PyObject *Py_UNUSED(module), PyObject *args)
{
    saving s = {0};
    PyObject *names, *variables, *metadata, *result = NULL;
    if (!PyArg_ParseTuple(args, "yiO!O!O!", &s.path, &s.format, &PyTuple_Type, &names,
                          &PyTuple_Type, &variables, &PyTuple_Type, &metadata))
        return NULL;
    s.metadata = named_take(names, variables, &s.named) ? strings_of(metadata) : NULL;
    weir_status status;
    if (s.metadata && keep_trying(try_to_save, &s, INFINITY, &status))
        result = run_adopt(status, s.run, 0);
    PyMem_Free((void *)s.metadata);
    named_free(&s.named);
    return result;
}

static void free_capsule(PyObject *capsule)
{
    weir_checkpoint_free(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *load_checkpoint(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *path;
    if (!PyArg_Parse(argument, "y", &path))
        return NULL;
    weir_checkpoint *checkpoint;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_checkpoint_load(path, &checkpoint);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        succeeded(status) ? PyCapsule_New(checkpoint, capsule_name, free_capsule) : NULL;
    if (!capsule)
        weir_checkpoint_free(checkpoint);
    return capsule;
}

static PyObject *metadata_of(const weir_checkpoint *checkpoint)
{
    const char *const *strings = weir_checkpoint_metadata(checkpoint);
    size_t count = 0;
    while (strings[count])
        count++;
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        fill_tuple(&tuple, i, text_of(strings[i]));
    return tuple;
}

/* Pairs of a name and an array, and the metadata's keys and values in turn. */
static PyObject *checkpoint_contents(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    int is_read_only;
    if (!PyArg_ParseTuple(args, "Op", &capsule, &is_read_only))
        return NULL;
    const weir_checkpoint *checkpoint = checkpoint_of(capsule);
    if (!checkpoint)
        return NULL;
    size_t count = weir_checkpoint_count(checkpoint);
    PyObject *pairs = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; pairs && i < count; i++) {
        PyObject *array = array_over(weir_checkpoint_tensor(checkpoint, i), NULL, is_read_only);
        fill_tuple(&pairs, i,
                   array ? Py_BuildValue("NN", text_of(weir_checkpoint_name(checkpoint, i)), array)
                         : NULL);
    }
    return pairs ? Py_BuildValue("NN", pairs, metadata_of(checkpoint)) : NULL;
}

static PyObject *restore_checkpoint(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule, *names, *variables, *result = NULL;
    int is_subset;
    if (!PyArg_ParseTuple(args, "OO!O!p", &capsule, &PyTuple_Type, &names, &PyTuple_Type,
                          &variables, &is_subset))
        return NULL;
    const weir_checkpoint *checkpoint = checkpoint_of(capsule);
    named_variables named = {0};
    if (checkpoint && named_take(names, variables, &named) && wait_for_room(INFINITY)) {
        weir_run *run;
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status =
            weir_checkpoint_restore(checkpoint, named.names, named.variables, named.count,
                                    is_subset ? WEIR_RESTORE_SUBSET : 0, &run);
        PyEval_RestoreThread(thread);
        result = run_adopt(status, run, 0);
    }
    for (size_t i = 0; result && i < named.count; i++)
        forget_type(PyTuple_GetItem(variables, (Py_ssize_t)i));
    named_free(&named);
    return result;
}

bool add_checkpoints(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"save_checkpoint", save_checkpoint, METH_VARARGS, NULL},
        {"load_checkpoint", load_checkpoint, METH_O, NULL},
        {"checkpoint_contents", checkpoint_contents, METH_VARARGS, NULL},
        {"restore_checkpoint", restore_checkpoint, METH_VARARGS, NULL},
        {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
