/* The base class of weir.DeviceArray, a tensor on a GPU, and its passage by DLPack. */
#include "native.h"

#include <dlpack/dlpack.h>

typedef struct device_array {
    PyObject base;
    weir_tensor *tensor;
} device_array;

static const char capsule_name[] = "dltensor";
static PyTypeObject *array_type, *public_type;

PyObject *device_array_over(weir_tensor *tensor)
{
    device_array *self = (device_array *)PyType_GenericAlloc(public_type, 0);
    if (self)
        weir_tensor_retain(self->tensor = tensor);
    return (PyObject *)self;
}

weir_tensor *device_tensor_of(PyObject *object)
{
    return PyObject_TypeCheck(object, array_type) ? ((device_array *)object)->tensor : NULL;
}

/* A foreign deleter does not expect an exception. */
static void array_dealloc(device_array *self)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    weir_tensor_release(self->tensor);
    PyErr_Restore(type, value, traceback);
    free_object(&self->base);
}

static PyObject *array_description(device_array *self, void *Py_UNUSED(closure))
{
    return Py_BuildValue("iNs", (int)weir_tensor_dtype(self->tensor), shape_of(self->tensor),
                         weir_tensor_device(self->tensor));
}

/* ---- DLPack -------------------------------------------------------------------------------- */

weir_status tensor_from_capsule(PyObject *capsule, weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, capsule_name);
    weir_status status = managed ? weir_tensor_from_dlpack(managed, out_tensor) : NULL;
    if (*out_tensor)
        PyCapsule_SetName(capsule, "used_dltensor");
    return status;
}

static PyObject *view_capsule(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    weir_tensor *tensor;
    if (!succeeded(tensor_from_capsule(capsule, &tensor)) || !tensor)
        return NULL;
    PyObject *array = array_over(tensor, NULL, true);
    weir_tensor_release(tensor);
    return array;
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void delete_unless_used(PyObject *capsule)
{
    if (!PyCapsule_IsValid(capsule, capsule_name))
        return;
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, capsule_name);
    managed->deleter(managed);
}

static PyObject *array_export(device_array *self, PyObject *argument)
{
    void *stream = PyLong_AsVoidPtr(argument);
    DLManagedTensor *managed;
    if (PyErr_Occurred() ||
        !succeeded(weir_tensor_to_dlpack_stream(self->tensor, stream, &managed)))
        return NULL;
    PyObject *capsule = PyCapsule_New(managed, capsule_name, delete_unless_used);
    if (!capsule)
        managed->deleter(managed);
    return capsule;
}

/* ---- The module ---------------------------------------------------------------------------- */

static PyObject *gpu_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyThreadState *thread = PyEval_SaveThread();
    int count = weir_gpu_count();
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(count);
}

static PyObject *set_device_array_class(PyObject *Py_UNUSED(module), PyObject *type)
{
    public_type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

bool add_devices(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"gpu_count", gpu_count, METH_NOARGS,
         "gpu_count()\n--\n\nHow many GPUs there are, or 0 if CUDA cannot be used.\n\n"
         "Like any use of one, it leaves later forked children without CUDA."},
        {"view_capsule", view_capsule, METH_O, NULL},
        {"set_device_array_class", set_device_array_class, METH_O, NULL},
        {0}};
    static PyMethodDef methods[] = {{"_export", AS_METHOD(array_export), METH_O, NULL}, {0}};
    static PyGetSetDef properties[] = {
        {"_description", (getter)array_description, NULL, NULL, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, array_dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, properties}, {0}};
    static PyType_Spec spec = {"weir._native.DeviceArray", sizeof(device_array), 0,
                               Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    array_type = add_type(module, &spec);
    return array_type && PyModule_AddFunctions(module, functions) == 0;
}
