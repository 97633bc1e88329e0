/* Calls Python functions as custom operators. It is the one place where a worker takes the GIL, and
 * it holds it only for the call. weir/_operators.py makes the arrays. */
#include "operators.h"

#include "gil.h"

#include <stdatomic.h>
#include <string.h>
#include <weir/operator.h>

/* ---- Inputs -------------------------------------------------------------------------------- */

/* Any thread may give up a tensor's last reference, so its view waits here for one with the GIL. */
typedef struct held_view {
    Py_buffer view;
    struct held_view *next;
} held_view;

static _Atomic(held_view *) spent_views;

static void list_spent(void *context)
{
    held_view *held = context;
    held->next = atomic_load(&spent_views);
    while (!atomic_compare_exchange_weak(&spent_views, &held->next, held))
        continue;
}

void release_spent_views(void)
{
    for (held_view *held = atomic_exchange(&spent_views, NULL), *next; held; held = next) {
        next = held->next;
        PyBuffer_Release(&held->view);
        PyMem_Free(held);
    }
}

bool tensor_over_view(weir_dtype dtype, Py_buffer *view, weir_tensor **out_tensor)
{
    held_view *held = PyMem_Malloc(sizeof *held);
    if (!held)
        return PyErr_NoMemory();
    held->view = *view;
    if (!succeeded(weir_tensor_adopt(dtype, view->ndim, (const int64_t *)view->shape,
                                     view->len ? view->buf : NULL, list_spent, held, out_tensor))) {
        PyMem_Free(held);
        return false;
    }
    view->obj = NULL;
    return true;
}

/* The base of an input's array, and of every view of that. */
typedef struct operand_object {
    PyObject base;
    weir_tensor *tensor;
} operand_object;

static PyTypeObject *operand_type;

static int operand_get_buffer(operand_object *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, &self->base, weir_tensor_data(self->tensor),
                             (Py_ssize_t)weir_tensor_byte_count(self->tensor), true, flags);
}

static void operand_dealloc(operand_object *self)
{
    weir_tensor_release(self->tensor);
    release_spent_views();
    free_object(&self->base);
}

static PyObject *keep_input(weir_invocation *call, size_t index)
{
    operand_object *self = (operand_object *)PyType_GenericAlloc(operand_type, 0);
    if (self && !succeeded(weir_keep_input(call, index, &self->tensor)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* (dtype, shape, memory). Steals `memory`, which may be NULL. */
static PyObject *describe(const weir_array *a, PyObject *memory)
{
    PyObject *shape = memory ? PyTuple_New(a->rank) : NULL;
    for (int axis = 0; shape && axis < a->rank; axis++)
        fill_tuple(&shape, (size_t)axis, PyLong_FromLongLong(a->dims[axis]));
    return Py_BuildValue("iNN", (int)a->dtype, shape, memory);
}

static PyObject *list_inputs(weir_invocation *call)
{
    PyObject *list = PyTuple_New((Py_ssize_t)weir_input_count(call));
    for (size_t i = 0; list && i < weir_input_count(call); i++) {
        const weir_array *x = weir_get_input(call, i);
        fill_tuple(&list, i,
                   x ? describe(x, x->data ? keep_input(call, i) : Py_NewRef(Py_None))
                     : Py_NewRef(Py_None));
    }
    return list;
}

static PyObject *list_output_types(const weir_invocation *call)
{
    PyObject *list = PyTuple_New((Py_ssize_t)weir_output_count(call));
    for (size_t i = 0; list && i < weir_output_count(call); i++)
        fill_tuple(&list, i, describe(weir_get_output(call, i), Py_NewRef(Py_None)));
    return list;
}

static size_t element_count(const weir_array *a)
{
    size_t count = 1;
    for (int axis = 0; axis < a->rank; axis++)
        count *= (size_t)a->dims[axis];
    return count;
}

static PyObject *copy_elements(const weir_array *a)
{
    size_t size = 0, count = element_count(a);
    if (a->dtype != WEIR_TEXT) {
        weir_tensor *view;
        if (!succeeded(weir_tensor_wrap(a->dtype, a->rank, a->dims, a->data, &view)))
            return NULL;
        size = weir_tensor_byte_count(view);
        weir_tensor_release(view);
    }
    for (size_t i = 0; a->dtype == WEIR_TEXT && i < count; i++)
        size += strlen((const char *)a->data + size) + 1;
    return PyBytes_FromStringAndSize(a->data, (Py_ssize_t)size);
}

static PyObject *list_attributes(const weir_invocation *call)
{
    size_t count = 0;
    while (weir_attribute_at(call, count))
        count++;
    PyObject *list = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const weir_attribute *a = weir_attribute_at(call, i);
        PyObject *value = describe(&a->value, copy_elements(&a->value));
        fill_tuple(&list, i, value ? Py_BuildValue("NN", text_of(a->name), value) : NULL);
    }
    return list;
}

/* ---- Results ------------------------------------------------------------------------------- */

/* From (dtype, sizes as int64 bytes, bounded axes as bits). */
static bool set_output(weir_invocation *call, size_t index, PyObject *item)
{
    int dtype, bounded;
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(item, "iy#i", &dtype, &bytes, &size, &bounded))
        return false;
    int64_t dims[WEIR_MAX_RANK];
    if ((size_t)size > sizeof dims)
        return refuse("a tensor has at most %d axes", WEIR_MAX_RANK);
    int rank = (int)((size_t)size / sizeof *dims);
    weir_set_output(call, index, (weir_dtype)dtype, rank, memcpy(dims, bytes, (size_t)size));
    for (int axis = 0; axis < rank; axis++)
        if (bounded >> axis & 1)
            weir_bound_axis(call, index, axis);
    return true;
}

/* From a dense array of the right type and rank. A wrong size is for the runtime to report. */
static bool fill_output(weir_invocation *call, size_t index, PyObject *item)
{
    const weir_array *output = weir_get_output(call, index);
    Py_buffer view;
    if (PyObject_GetBuffer(item, &view, PyBUF_C_CONTIGUOUS) < 0)
        return false;
    bool fits = true;
    for (int axis = 0; axis < view.ndim; axis++) {
        fits &= view.shape[axis] <= output->dims[axis];
        if (view.shape[axis] != output->dims[axis])
            weir_shrink_axis(call, index, axis, view.shape[axis]);
    }
    enum { WORTH_THE_GIL = 1 << 20 };
    PyThreadState *thread = view.len >= WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
    if (fits && view.len)
        memcpy(output->data, view.buf, (size_t)view.len);
    if (thread)
        PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return true;
}

/* ---- Calls --------------------------------------------------------------------------------- */

static weir_status fail_with_exception(const weir_invocation *call, bool is_rule)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    PyObject *message = call_python("weir._operators", "explain", "(Oi)", value, !is_rule);
    const char *text = message ? PyBytes_AsString(message) : NULL;
    weir_status status = weir_fail(call, "%s", text ? text : "the function raised an exception");
    PyErr_Clear();
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return status;
}

static bool exchange(weir_invocation *call, PyObject *op, bool is_rule)
{
    PyObject *given = list_inputs(call), *attributes = given ? list_attributes(call) : NULL;
    PyObject *results = NULL;
    if (attributes && is_rule)
        results = PyObject_CallMethod(op, "_ask_rule", "OO", given, attributes);
    else if (attributes)
        results =
            PyObject_CallMethod(op, "_compute", "OON", given, attributes, list_output_types(call));
    bool is_done = results;
    for (Py_ssize_t i = 0; is_done && i < PyList_Size(results); i++)
        is_done = (is_rule ? set_output : fill_output)(call, (size_t)i, PyList_GetItem(results, i));
    Py_XDECREF(results);
    Py_XDECREF(attributes);
    Py_XDECREF(given);
    return is_done;
}

static weir_status call_in_python(weir_invocation *call, PyObject *op, bool is_rule)
{
    PyGILState_STATE state;
    if (!enter_python(&state))
        return weir_fail(call, "the Python interpreter is exiting");
    weir_status status = exchange(call, op, is_rule) ? NULL : fail_with_exception(call, is_rule);
    leave_python(state);
    return status;
}

static weir_status ask_rule(weir_invocation *call, void *op)
{
    return call_in_python(call, op, true);
}

static weir_status compute(weir_invocation *call, void *op)
{
    return call_in_python(call, op, false);
}

static PyObject *register_operator(PyObject *Py_UNUSED(module), PyObject *args)
{
    weir_operator op = {WEIR_OPERATOR_VERSION, WEIR_OPERATOR_KEEPS_INPUTS, .shape_rule = ask_rule,
                        .compute = compute};
    PyObject *object;
    if (!PyArg_ParseTuple(args, "ssO", &op.domain, &op.name, &object))
        return NULL;
    op.context = object;
    if (!succeeded(weir_operator_register(&op)))
        return NULL;
    Py_INCREF(object); /* for good */
    Py_RETURN_NONE;
}

static PyObject *load_operators(PyObject *Py_UNUSED(module), PyObject *argument)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(argument, (void *)&path))
        return NULL;
    bool is_loaded = succeeded(weir_operators_load(PyBytes_AsString(path)));
    Py_DECREF(path);
    return is_loaded ? Py_NewRef(Py_None) : NULL;
}

bool add_operators(PyObject *module)
{
    static PyMethodDef functions[] = {{"register_operator", register_operator, METH_VARARGS, NULL},
                                      {"load_operators", load_operators, METH_O, NULL},
                                      {0}};
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, operand_get_buffer}, {Py_tp_dealloc, operand_dealloc}, {0}};
    static PyType_Spec spec = {"weir._native.Operand", sizeof(operand_object), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return watch_forks_and_exit() && (operand_type = add_type(module, &spec)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
