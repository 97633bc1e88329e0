/* Compiles a graph, without the GIL. */
#include "native.h"

static bool set_dims(weir_options *options, PyObject *dims)
{
    PyObject *key, *value;
    for (Py_ssize_t cursor = 0; PyDict_Next(dims, &cursor, &key, &value);) {
        const char *name;
        long long size;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(value, "L", &size) ||
            !succeeded(weir_options_set_dim(options, name, size)))
            return false;
    }
    return true;
}

static bool set_cache(weir_options *options, PyObject *cache)
{
    if (cache == Py_True)
        return true;
    if (cache == Py_False)
        return succeeded(weir_options_set_cache(options, NULL));
    PyObject *folder;
    if (!PyUnicode_FSConverter(cache, &folder))
        return false;
    weir_status status = weir_options_set_cache(options, PyBytes_AsString(folder));
    Py_DECREF(folder);
    return succeeded(status);
}

PyObject *graph_compile(graph_object *self, PyObject *args)
{
    PyObject *dims, *cache, *capsule = NULL;
    const char *target;
    weir_options *options;
    if (!PyArg_ParseTuple(args, "O!sO", &PyDict_Type, &dims, &target, &cache) ||
        !succeeded(weir_options_create(&options)))
        return NULL;
    if (set_dims(options, dims) && set_cache(options, cache) &&
        succeeded(weir_options_set_target(options, target))) {
        weir_program *program;
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status = weir_compile(self->graph, options, &program);
        PyEval_RestoreThread(thread);
        capsule = succeeded(status) ? program_capsule(program) : NULL;
    }
    weir_options_free(options);
    return capsule;
}
