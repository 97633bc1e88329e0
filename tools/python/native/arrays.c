/* Turns Python's arguments into tensors, and tensors into NumPy arrays, without copies. */
#include "operators.h"

#include <dlpack/dlpack.h>
#include <string.h>

/* ---- Finding each input's value ------------------------------------------------------------ */

/* Until an input is viewed, its view holds the caller's object. */
static bool place_by_name(const program_object *p, inputs *in, PyObject *name, PyObject *value)
{
    PyObject *place = PyDict_GetItemWithError(p->input_places, name);
    if (!place)
        return !PyErr_Occurred() &&
               refuse("the program has no input %R; its inputs are %R", name, p->input_names);
    Py_buffer *view = &in->views[PyLong_AsSize_t(place)];
    if (view->obj)
        return refuse("input %R is given twice", name);
    view->obj = Py_NewRef(value);
    return true;
}

/* The keyword `out` names variables, unless an input of that name still needs a value. */
static bool place_keyword(const program_object *p, inputs *in, PyObject *name, PyObject *value)
{
    if (PyUnicode_CompareWithASCIIString(name, "out") != 0)
        return place_by_name(p, in, name, value);
    PyObject *place = PyDict_GetItem(p->input_places, name);
    if (place && !in->views[PyLong_AsSize_t(place)].obj)
        return place_by_name(p, in, name, value);
    if (value != Py_None) {
        in->out = Py_NewRef(value);
        in->has_variables = true;
    }
    return true;
}

static bool place_dict(const program_object *p, inputs *in, PyObject *dict)
{
    PyObject *name, *value;
    for (Py_ssize_t cursor = 0; PyDict_Next(dict, &cursor, &name, &value);)
        if (!place_by_name(p, in, name, value))
            return false;
    return true;
}

static bool place_arguments(const program_object *p, inputs *in, PyObject *const *args,
                            Py_ssize_t count, PyObject *keywords)
{
    if (count == 1 && PyDict_CheckExact(args[0])) {
        if (!place_dict(p, in, args[0]))
            return false;
    } else if (count == 1 && !PyObject_CheckBuffer(args[0]) &&
               !PyObject_HasAttrString(args[0], "__array__") &&
               PyObject_HasAttrString(args[0], "keys")) {
        PyObject *dict = PyDict_New();
        bool is_placed = dict && PyDict_Update(dict, args[0]) == 0 && place_dict(p, in, dict);
        Py_XDECREF(dict);
        if (!is_placed)
            return false;
    } else if ((size_t)count > in->count) {
        return refuse("too many inputs (%zd); the program's are %R", count, p->input_names);
    } else {
        for (Py_ssize_t i = 0; i < count; i++)
            in->views[i].obj = Py_NewRef(args[i]);
    }
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++)
        if (!place_keyword(p, in, PyTuple_GetItem(keywords, i), args[count + i]))
            return false;
    return true;
}

/* ---- Viewing it ---------------------------------------------------------------------------- */

/* 0 unless the buffer holds one of Weir's types in this machine's byte order. */
static weir_dtype dtype_of(const Py_buffer *view)
{
    static const weir_dtype floats[9] = {[2] = WEIR_F16, [4] = WEIR_F32, [8] = WEIR_F64};
    static const weir_dtype signeds[9] = {
        [1] = WEIR_I8, [2] = WEIR_I16, [4] = WEIR_I32, [8] = WEIR_I64};
    static const weir_dtype unsigneds[9] = {
        [1] = WEIR_U8, [2] = WEIR_U16, [4] = WEIR_U32, [8] = WEIR_U64};
    const char *format = view->format ? view->format : "B";
    format += *format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (!format[0] || format[1] || view->itemsize < 1 || view->itemsize > 8)
        return 0;
    if (strchr("efd", *format))
        return floats[view->itemsize];
    if (strchr("bhilqn", *format))
        return signeds[view->itemsize];
    if (strchr("BHILQN", *format))
        return unsigneds[view->itemsize];
    return *format == '?' ? WEIR_BOOL : 0;
}

/* The type of `value` if Weir can read it where it is, and otherwise 0, with no exception. */
static weir_dtype view_in_place(PyObject *value, Py_buffer *view)
{
    if (PyObject_GetBuffer(value, view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        return 0;
    }
    weir_dtype dtype = dtype_of(view);
    if (dtype && PyBuffer_IsContiguous(view, 'C') &&
        (uintptr_t)view->buf % (size_t)view->itemsize == 0)
        return dtype;
    PyBuffer_Release(view);
    return 0;
}

/* NULL if Weir cannot read `value` where it is, with an exception only if that is Ctrl-C or the
 * like. The tensor's last release is ours, so its deleter runs under the GIL. */
static weir_tensor *take_dlpack(const program_object *p, PyObject *value)
{
    weir_tensor *tensor = device_tensor_of(value);
    if (tensor) {
        weir_tensor_retain(tensor);
        return tensor;
    }
    PyObject *capsule = is_gpu(weir_program_device(p->program))
                            ? call_python("weir._arrays", "capsule_of", "(O)", value)
                            : PyObject_CallMethod(value, "__dlpack__", NULL);
    if (capsule)
        weir_status_free(tensor_from_capsule(capsule, &tensor));
    if (!tensor && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    Py_XDECREF(capsule);
    return tensor;
}

static weir_dtype view_adapted(const program_object *p, size_t index, PyObject *value,
                               Py_buffer *view)
{
    PyObject *pair = call_python("weir._arrays", "adapt", "(OOi)", value,
                                 PyTuple_GetItem(p->input_names, (Py_ssize_t)index),
                                 (int)weir_port_dtype(weir_program_input(p->program, index)));
    PyObject *array;
    int dtype;
    bool is_viewed = pair && PyArg_ParseTuple(pair, "Oi", &array, &dtype) &&
                     PyObject_GetBuffer(array, view, PyBUF_C_CONTIGUOUS) == 0;
    Py_XDECREF(pair);
    return is_viewed ? (weir_dtype)dtype : 0;
}

static bool wrap_input(const program_object *p, inputs *in, size_t index)
{
    _Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape serves as dims");
    Py_buffer *view = &in->views[index];
    PyObject *value = view->obj;
    if (!value)
        return refuse("input %R is missing; the program's inputs are %R",
                      PyTuple_GetItem(p->input_names, (Py_ssize_t)index), p->input_names);
    bool has_buffer = PyObject_CheckBuffer(value);
    if (!has_buffer && is_variable(value)) {
        in->has_variables = true;
        return true;
    }
    view->obj = NULL;
    weir_dtype dtype = 0;
    if (has_buffer)
        dtype = view_in_place(value, view);
    else
        in->tensors[index] = take_dlpack(p, value);
    if (!dtype && !in->tensors[index] && !PyErr_Occurred())
        dtype = view_adapted(p, index, value, view);
    Py_DECREF(value);
    if (in->tensors[index])
        return true;
    return dtype && tensor_over_view(dtype, view, &in->tensors[index]);
}

bool inputs_take(const program_object *p, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, inputs *out_inputs)
{
    Py_buffer *views = PyMem_Calloc(p->input_count, sizeof *views + sizeof(weir_tensor *));
    if (!views)
        return PyErr_NoMemory();
    inputs in = {.count = p->input_count,
                 .views = views,
                 .tensors = (weir_tensor **)(views + p->input_count)};
    bool is_placed = place_arguments(p, &in, args, count, keywords);
    size_t viewed = 0;
    bool is_ready = is_placed;
    while (is_ready && viewed < in.count)
        is_ready = wrap_input(p, &in, viewed++);
    for (size_t i = viewed; i < in.count; i++)
        Py_CLEAR(views[i].obj);
    if (!is_ready)
        inputs_release(&in);
    *out_inputs = in;
    return is_ready;
}

void inputs_release(inputs *in)
{
    inputs taken = *in; /* Releasing a view may run any Python code, and so come here again. */
    *in = (inputs){0};
    PyObject *type, *value, *traceback; /* Nor does a foreign deleter expect an exception. */
    PyErr_Fetch(&type, &value, &traceback);
    for (size_t i = 0; i < taken.count; i++) {
        weir_tensor_release(taken.tensors[i]);
        PyBuffer_Release(&taken.views[i]);
    }
    release_spent_views();
    PyMem_Free(taken.views);
    Py_XDECREF(taken.out);
    PyErr_Restore(type, value, traceback);
}

/* ---- Results ------------------------------------------------------------------------------- */

PyObject *arrays_over(const program_object *p, weir_tensor *const *outputs, PyObject *targets)
{
    PyObject *arrays = PyTuple_New((Py_ssize_t)p->output_count);
    for (size_t i = 0; arrays && i < p->output_count; i++)
        fill_tuple(&arrays, i,
                   array_over(outputs[i], PyTuple_GetItem(p->array_types, (Py_ssize_t)i),
                              targets && PyTuple_GetItem(targets, (Py_ssize_t)i) != Py_None));
    PyObject *named = arrays ? PyObject_CallFunctionObjArgs(p->outputs_type, arrays, NULL) : NULL;
    Py_XDECREF(arrays);
    return named;
}

/* ---- bfloat16 ------------------------------------------------------------------------------ */

static PyObject *relabel_dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    int to_bfloat16;
    if (!PyArg_ParseTuple(args, "Op", &capsule, &to_bfloat16))
        return NULL;
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    if (!managed)
        return NULL;
    DLDataType *type = &managed->dl_tensor.dtype;
    bool applies = type->bits == 16 && type->code == (to_bfloat16 ? kDLUInt : kDLBfloat);
    if (applies)
        type->code = to_bfloat16 ? kDLBfloat : kDLUInt;
    return PyBool_FromLong(applies);
}

bool add_arrays(PyObject *module)
{
    static PyMethodDef functions[] = {{"relabel_dlpack", relabel_dlpack, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
