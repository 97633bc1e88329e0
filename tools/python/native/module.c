/* The module weir._native, its errors, and its calls back into the package. */
#include "operators.h"

#include <string.h>

PyObject *call_python(const char *module, const char *function, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    PyObject *args = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *owner = args ? PyImport_ImportModule(module) : NULL;
    PyObject *callable = owner ? PyObject_GetAttrString(owner, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, args) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(owner);
    Py_XDECREF(args);
    return result;
}

/* Steals `message`, which may be NULL. */
static bool raise_error(weir_code code, PyObject *message, bool needs_specialising)
{
    PyObject *error = call_python("weir._errors", "from_status", "(iNN)", (int)code, message,
                                  PyBool_FromLong(needs_specialising));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

bool succeeded(weir_status status)
{
    if (!status)
        return true;
    const char *message = weir_status_message(status);
    raise_error(weir_status_code(status),
                PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace"),
                weir_status_needs_specialising(status));
    weir_status_free(status);
    return false;
}

bool refuse(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    PyObject *message = PyUnicode_FromFormatV(format, list);
    va_end(list);
    return raise_error(WEIR_INVALID_ARGUMENT, message, false);
}

PyObject *text_of(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

void fill_tuple(PyObject **tuple, size_t index, PyObject *item)
{
    if (!item || PyTuple_SetItem(*tuple, (Py_ssize_t)index, item) < 0)
        Py_CLEAR(*tuple);
}

void free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

/* The reference is kept for the life of the process. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weir._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "version", weir_version()) < 0 || !add_arrays(module) ||
         !add_graphs(module) || !add_programs(module) || !add_runs(module) || !add_pools(module) ||
         !add_memory(module) || !add_variables(module) || !add_checkpoints(module) ||
         !add_devices(module) || !add_traces(module) || !add_waits() || !add_settling() ||
         !add_operators(module)))
        Py_CLEAR(module);
    return module;
}
