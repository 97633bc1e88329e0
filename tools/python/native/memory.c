/* The object that lends a tensor's memory to NumPy, and the ways to make one. */
#include "native.h"

#include <weir/shared_memory.h>

typedef struct memory_object {
    PyObject base;
    weir_tensor *tensor;
    bool is_read_only;
} memory_object;

static PyTypeObject *memory_type;

/* Takes over the reference. */
static PyObject *memory_adopt(PyTypeObject *type, weir_tensor *tensor, bool is_read_only)
{
    memory_object *self = (memory_object *)PyType_GenericAlloc(type, 0);
    if (!self) {
        weir_tensor_release(tensor);
        return NULL;
    }
    self->tensor = tensor;
    self->is_read_only = is_read_only;
    return &self->base;
}

static int memory_get_buffer(memory_object *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, &self->base, weir_tensor_data(self->tensor),
                             (Py_ssize_t)weir_tensor_byte_count(self->tensor), self->is_read_only,
                             flags);
}

static void memory_dealloc(memory_object *self)
{
    weir_tensor_release(self->tensor);
    free_object(&self->base);
}

weir_tensor *tensor_of(PyObject *memory)
{
    if (PyObject_TypeCheck(memory, memory_type))
        return ((memory_object *)memory)->tensor;
    weir_tensor *tensor = device_tensor_of(memory);
    if (!tensor)
        refuse("%R is not Weir's memory", memory);
    return tensor;
}

PyObject *shape_of(const weir_tensor *tensor)
{
    size_t rank = (size_t)weir_tensor_rank(tensor);
    PyObject *shape = PyTuple_New((Py_ssize_t)rank);
    for (size_t axis = 0; shape && axis < rank; axis++)
        fill_tuple(&shape, axis, PyLong_FromLongLong(weir_tensor_dims(tensor)[axis]));
    return shape;
}

/* Calls ndarray(shape, dtype, buffer), which no version of NumPy's C API can break. */
PyObject *array_over(weir_tensor *tensor, PyObject *class_and_dtype, bool is_read_only)
{
    if (is_gpu(weir_tensor_device(tensor)))
        return device_array_over(tensor);
    if (!class_and_dtype) {
        PyObject *found =
            call_python("weir._arrays", "result_type", "(i)", (int)weir_tensor_dtype(tensor));
        PyObject *array = found ? array_over(tensor, found, is_read_only) : NULL;
        Py_XDECREF(found);
        return array;
    }
    weir_tensor_retain(tensor);
    PyObject *memory = memory_adopt(memory_type, tensor, is_read_only);
    if (!memory)
        return NULL;

    PyObject *shape = shape_of(tensor), *array = NULL;
    if (shape)
        array = PyObject_CallFunctionObjArgs(PyTuple_GetItem(class_and_dtype, 0), shape,
                                             PyTuple_GetItem(class_and_dtype, 1), memory, NULL);
    Py_XDECREF(shape);
    Py_DECREF(memory);
    return array;
}

/* ---- Copies -------------------------------------------------------------------------------- */

weir_tensor *copy_tensor(const weir_tensor *source, const char *device)
{
    enum { WORTH_RELEASING_THE_GIL = 1 << 20 };
    const char *from = weir_tensor_device(source), *to = device ? device : from;
    bool is_slow =
        is_gpu(from) || is_gpu(to) || weir_tensor_byte_count(source) >= WORTH_RELEASING_THE_GIL;
    weir_tensor *copy;
    PyThreadState *thread = is_slow ? PyEval_SaveThread() : NULL;
    weir_status status = weir_tensor_copy_to(source, to, &copy);
    if (thread)
        PyEval_RestoreThread(thread);
    return succeeded(status) ? copy : NULL;
}

static weir_tensor *copy_buffer(PyObject *array, weir_dtype dtype, const char *device)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) < 0)
        return NULL;
    weir_tensor *source, *copy = NULL;
    if (succeeded(weir_tensor_wrap(dtype, view.ndim, (const int64_t *)view.shape,
                                   view.len ? view.buf : NULL, &source)))
        copy = copy_tensor(source, device);
    weir_tensor_release(source);
    PyBuffer_Release(&view);
    return copy;
}

/* Of what `adapt` gives, or of a DeviceArray. */
static weir_tensor *copy_argument(PyObject *args)
{
    PyObject *array;
    int dtype;
    const char *device = NULL;
    if (!PyArg_ParseTuple(args, "Oi|z", &array, &dtype, &device))
        return NULL;
    const weir_tensor *source = device_tensor_of(array);
    return source ? copy_tensor(source, device) : copy_buffer(array, (weir_dtype)dtype, device);
}

static PyObject *copy_array(PyObject *Py_UNUSED(module), PyObject *args)
{
    weir_tensor *copy = copy_argument(args);
    PyObject *array = copy ? array_over(copy, NULL, false) : NULL;
    weir_tensor_release(copy);
    return array;
}

/* For a variable, so a copy on the CPU needs no array over it. */
static PyObject *copy_value(PyObject *Py_UNUSED(module), PyObject *args)
{
    weir_tensor *copy = copy_argument(args);
    if (!copy || !is_gpu(weir_tensor_device(copy)))
        return copy ? memory_adopt(memory_type, copy, true) : NULL;
    PyObject *array = device_array_over(copy);
    weir_tensor_release(copy);
    return array;
}

/* ---- Shared memory ------------------------------------------------------------------------- */

/* Memory(dtype, shape) is new, and Memory(dtype, shape, descriptor) is another process's. */
static PyObject *memory_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *shape;
    int dtype, descriptor = -1;
    if (!PyArg_ParseTuple(args, "iO!|i", &dtype, &PyTuple_Type, &shape, &descriptor))
        return NULL;
    int64_t dims[WEIR_MAX_RANK];
    int rank = (int)PyTuple_Size(shape);
    for (int axis = 0; axis < rank && axis < WEIR_MAX_RANK; axis++)
        if ((dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis))) < 0 && PyErr_Occurred())
            return NULL;
    weir_tensor *tensor;
    weir_status status =
        descriptor < 0 ? weir_tensor_create_shared((weir_dtype)dtype, rank, dims, &tensor)
                       : weir_tensor_map_shared(descriptor, (weir_dtype)dtype, rank, dims, &tensor);
    return succeeded(status) ? memory_adopt(type, tensor, false) : NULL;
}

static PyObject *memory_descriptor(memory_object *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(weir_tensor_descriptor(self->tensor));
}

bool add_memory(PyObject *module)
{
    static PyMethodDef functions[] = {{"copy_array", copy_array, METH_VARARGS, NULL},
                                      {"copy_value", copy_value, METH_VARARGS, NULL},
                                      {0}};
    static PyGetSetDef properties[] = {{"descriptor", (getter)memory_descriptor, NULL, NULL, NULL},
                                       {0}};
    static PyType_Slot slots[] = {{Py_tp_new, memory_new},
                                  {Py_bf_getbuffer, memory_get_buffer},
                                  {Py_tp_dealloc, memory_dealloc},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"weir._native.Memory", sizeof(memory_object), 0, Py_TPFLAGS_BASETYPE,
                               slots};
    memory_type = add_type(module, &spec);
    return memory_type && PyModule_AddFunctions(module, functions) == 0;
}
