/* Compiles a graph, without the GIL. */
#include "model.h"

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

bool make_options(PyObject *settings, weir_options **out_options)
{
    PyObject *dims, *cache;
    const char *target, *device, *precision;
    *out_options = NULL;
    return PyArg_ParseTuple(settings, "O!zOzs", &PyDict_Type, &dims, &target, &cache, &device,
                            &precision) &&
           succeeded(weir_options_create(out_options)) && set_dims(*out_options, dims) &&
           set_cache(*out_options, cache) &&
           (!target || succeeded(weir_options_set_target(*out_options, target))) &&
           (!device || succeeded(weir_options_set_device(*out_options, device))) &&
           succeeded(weir_options_set_thread_count(*out_options, compile_thread_count())) &&
           succeeded(weir_options_set_precision(*out_options, precision));
}

PyObject *graph_compile(graph_object *self, PyObject *args)
{
    PyObject *settings, *capsule = NULL;
    weir_options *options;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &settings))
        return NULL;
    if (make_options(settings, &options)) {
        weir_program *program;
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status = weir_compile(self->graph, options, &program);
        PyEval_RestoreThread(thread);
        capsule = succeeded(status) ? program_capsule(program) : NULL;
    }
    weir_options_free(options);
    return capsule;
}
