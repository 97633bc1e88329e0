/* The object that lends a tensor's memory to NumPy, and the ways to make one. */
#include "native.h"

#include <string.h>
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
    refuse("%R is not Weir's memory", memory);
    return NULL;
}

/* Calls ndarray(shape, dtype, buffer), which no version of NumPy's C API can break. */
PyObject *array_over(weir_tensor *tensor, PyObject *class_and_dtype, bool is_read_only)
{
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

    size_t rank = (size_t)weir_tensor_rank(tensor);
    PyObject *shape = PyTuple_New((Py_ssize_t)rank), *array = NULL;
    for (size_t axis = 0; shape && axis < rank; axis++)
        fill_tuple(&shape, axis, PyLong_FromLongLong(weir_tensor_dims(tensor)[axis]));
    if (shape)
        array = PyObject_CallFunctionObjArgs(PyTuple_GetItem(class_and_dtype, 0), shape,
                                             PyTuple_GetItem(class_and_dtype, 1), memory, NULL);
    Py_XDECREF(shape);
    Py_DECREF(memory);
    return array;
}

/* ---- Copies -------------------------------------------------------------------------------- */

weir_tensor *copy_tensor(const weir_tensor *source)
{
    enum { WORTH_RELEASING_THE_GIL = 1 << 20 };
    weir_tensor *copy;
    if (!succeeded(weir_tensor_create(weir_tensor_dtype(source), weir_tensor_rank(source),
                                      weir_tensor_dims(source), &copy)))
        return NULL;
    size_t size = weir_tensor_byte_count(source);
    PyThreadState *thread = size >= WORTH_RELEASING_THE_GIL ? PyEval_SaveThread() : NULL;
    memcpy(weir_tensor_data(copy), weir_tensor_data(source), size);
    if (thread)
        PyEval_RestoreThread(thread);
    return copy;
}

/* Of what `adapt` gives. */
static PyObject *copy_array(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *array;
    int dtype;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "Oi", &array, &dtype) ||
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) < 0)
        return NULL;
    weir_tensor *source, *copy = NULL;
    if (succeeded(weir_tensor_wrap((weir_dtype)dtype, view.ndim, (const int64_t *)view.shape,
                                   view.len ? view.buf : NULL, &source)))
        copy = copy_tensor(source);
    weir_tensor_release(source);
    PyBuffer_Release(&view);
    return copy ? memory_adopt(memory_type, copy, true) : NULL;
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
    static PyMethodDef functions[] = {{"copy_array", copy_array, METH_VARARGS, NULL}, {0}};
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
