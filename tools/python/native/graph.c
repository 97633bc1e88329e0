/* weir/graph.h for Python. A call that fails raises at once. */
#include "model.h"

/* ---- Making -------------------------------------------------------------------------------- */

static PyObject *graph_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(keywords))
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !succeeded(weir_graph_create(&((graph_object *)self)->graph)))
        Py_CLEAR(self);
    return self;
}

static void graph_dealloc(graph_object *self)
{
    weir_graph_free(self->graph);
    PyMem_Free((void *)self->values);
    free_object(&self->base);
}

/* ---- Handles ------------------------------------------------------------------------------- */

/* NULL, which the builder refuses, if there is no such handle. */
static weir_value value_of(const graph_object *self, long handle)
{
    return handle >= 0 && (size_t)handle < self->value_count ? self->values[handle] : NULL;
}

static PyObject *handle_of(graph_object *self, weir_value value)
{
    if (!succeeded(weir_graph_status(self->graph)))
        return NULL;
    if (self->value_count == self->value_capacity) {
        size_t capacity = 2 * self->value_capacity + 64;
        void *grown = PyMem_Realloc((void *)self->values, capacity * sizeof(weir_value));
        if (!grown)
            return PyErr_NoMemory();
        self->values = (weir_value *)grown;
        self->value_capacity = capacity;
    }
    self->values[self->value_count] = value;
    return PyLong_FromSize_t(self->value_count++);
}

/* A list with a number for each of some axes. */
typedef struct per_axis {
    int count;
    int items[WEIR_MAX_RANK];
} per_axis;

static bool fits_rank(PyObject *list)
{
    Py_ssize_t count = PyList_Size(list);
    return count >= 0 && (count <= WEIR_MAX_RANK ||
                          refuse("a tensor has 0 to %d axes, not %zd", WEIR_MAX_RANK, count));
}

static int parse_per_axis(PyObject *list, void *out)
{
    per_axis *numbers = out;
    if (!fits_rank(list))
        return false;
    numbers->count = (int)PyList_Size(list);
    for (int i = 0; i < numbers->count; i++)
        if (!PyArg_Parse(PyList_GetItem(list, i), "i", &numbers->items[i]))
            return false;
    return true;
}

static PyObject *graph_type_of(graph_object *self, PyObject *args)
{
    long x;
    if (!PyArg_ParseTuple(args, "l", &x))
        return NULL;
    weir_value value = value_of(self, x);
    PyObject *dims = PyTuple_New(weir_value_rank(value));
    for (int axis = 0; dims && axis < weir_value_rank(value); axis++)
        fill_tuple(&dims, (size_t)axis, PyLong_FromLongLong(weir_value_dim(value, axis)));
    return Py_BuildValue("iN", (int)weir_value_dtype(value), dims);
}

/* ---- Building ------------------------------------------------------------------------------ */

static PyObject *graph_input(graph_object *self, PyObject *args)
{
    const char *name;
    int dtype;
    PyObject *names;
    if (!PyArg_ParseTuple(args, "siO", &name, &dtype, &names) || !fits_rank(names))
        return NULL;
    weir_dim dims[WEIR_MAX_RANK] = {0};
    int rank = (int)PyList_Size(names);
    for (int axis = 0; axis < rank; axis++)
        if (!PyArg_Parse(PyList_GetItem(names, axis), "s", &dims[axis].name))
            return NULL;
    return handle_of(self, weir_input(self->graph, name, (weir_dtype)dtype, rank, dims));
}

static PyObject *graph_output(graph_object *self, PyObject *args)
{
    const char *name;
    long x;
    if (!PyArg_ParseTuple(args, "sl", &name, &x))
        return NULL;
    weir_output(self->graph, name, value_of(self, x));
    return succeeded(weir_graph_status(self->graph)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *graph_constant(graph_object *self, PyObject *args)
{
    int dtype;
    PyObject *array;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "iO", &dtype, &array) ||
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) < 0)
        return NULL;
    weir_value value = weir_constant(self->graph, (weir_dtype)dtype, view.ndim,
                                     (const int64_t *)view.shape, view.buf);
    PyBuffer_Release(&view);
    return handle_of(self, value);
}

/* Defines a method whose arguments are all integers. */
#define BUILDER(name, format, call)                                                     \
    static PyObject *graph_##name(graph_object *self, PyObject *args)                   \
    {                                                                                   \
        long n[5] = {0};                                                                \
        weir_graph *g = self->graph;                                                    \
        bool is_parsed = PyArg_ParseTuple(args, format, n, n + 1, n + 2, n + 3, n + 4); \
        return is_parsed ? handle_of(self, call) : NULL;                                \
    }
#define VALUE(i) value_of(self, n[i])
#define INT(i) ((int)n[i])

BUILDER(unary, "ll", weir_unary(g, INT(0), VALUE(1)))
BUILDER(binary, "lll", weir_binary(g, INT(0), VALUE(1), VALUE(2)))
BUILDER(select, "lll", weir_select(g, VALUE(0), VALUE(1), VALUE(2)))
BUILDER(cast, "ll", weir_cast(g, VALUE(0), INT(1)))
BUILDER(size, "ll", weir_size(g, VALUE(0), INT(1)))
BUILDER(iota, "l", weir_iota(g, VALUE(0)))
BUILDER(gather, "lll", weir_gather(g, VALUE(0), VALUE(1), INT(2)))
BUILDER(cumulate, "lll", weir_cumulate(g, INT(0), VALUE(1), INT(2)))
BUILDER(matmul, "ll", weir_matmul(g, VALUE(0), VALUE(1)))
BUILDER(watch, "l", weir_watch(g, VALUE(0)))
BUILDER(stop_gradient, "l", weir_stop_gradient(g, VALUE(0)))
BUILDER(slice, "lllll", weir_slice_between(g, VALUE(0), INT(1), VALUE(2), VALUE(3), n[4]))

static PyObject *graph_transpose(graph_object *self, PyObject *args)
{
    long x;
    per_axis axes;
    if (!PyArg_ParseTuple(args, "lO&", &x, parse_per_axis, &axes))
        return NULL;
    return handle_of(
        self, weir_transpose(self->graph, value_of(self, x), axes.items, (size_t)axes.count));
}

static PyObject *graph_reduce(graph_object *self, PyObject *args)
{
    int op, keep_axes;
    long x;
    per_axis axes;
    if (!PyArg_ParseTuple(args, "ilO&p", &op, &x, parse_per_axis, &axes, &keep_axes))
        return NULL;
    return handle_of(self, weir_reduce(self->graph, (weir_reduce_op)op, value_of(self, x),
                                       axes.items, (size_t)axes.count, keep_axes));
}

static PyObject *resize_with(graph_object *self, PyObject *args,
                             weir_value (*resize)(weir_graph *, weir_value, int,
                                                  const weir_value *))
{
    long x;
    per_axis handles;
    if (!PyArg_ParseTuple(args, "lO&", &x, parse_per_axis, &handles))
        return NULL;
    weir_value sizes[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < handles.count; axis++)
        sizes[axis] = value_of(self, handles.items[axis]);
    return handle_of(self, resize(self->graph, value_of(self, x), handles.count, sizes));
}

static PyObject *graph_reshape(graph_object *self, PyObject *args)
{
    return resize_with(self, args, weir_reshape_to);
}

static PyObject *graph_broadcast(graph_object *self, PyObject *args)
{
    return resize_with(self, args, weir_broadcast_to);
}

/* The caller frees the result with PyMem_Free. NULL if an exception is set. */
static weir_value *values_of(const graph_object *self, PyObject *list, size_t *out_count)
{
    *out_count = (size_t)PyList_Size(list);
    weir_value *values = (weir_value *)PyMem_Calloc(*out_count, sizeof(weir_value));
    if (!values)
        PyErr_NoMemory();
    for (size_t i = 0; values && i < *out_count && !PyErr_Occurred(); i++)
        values[i] = value_of(self, PyLong_AsLong(PyList_GetItem(list, (Py_ssize_t)i)));
    if (!PyErr_Occurred())
        return values;
    PyMem_Free((void *)values);
    return NULL;
}

static PyObject *graph_concat(graph_object *self, PyObject *args)
{
    PyObject *list;
    int axis;
    size_t count;
    if (!PyArg_ParseTuple(args, "O!i", &PyList_Type, &list, &axis))
        return NULL;
    weir_value *pieces = values_of(self, list, &count);
    PyObject *handle =
        pieces ? handle_of(self, weir_concat(self->graph, pieces, count, axis)) : NULL;
    PyMem_Free((void *)pieces);
    return handle;
}

static PyObject *graph_grad(graph_object *self, PyObject *args)
{
    PyObject *list;
    long y;
    size_t count;
    if (!PyArg_ParseTuple(args, "lO!", &y, &PyList_Type, &list))
        return NULL;
    weir_value *values = values_of(self, list, &count);
    if (!values)
        return NULL;
    weir_grad(self->graph, value_of(self, y), values, count, values);
    PyObject *handles =
        succeeded(weir_graph_status(self->graph)) ? PyTuple_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; handles && i < count; i++)
        fill_tuple(&handles, i, handle_of(self, values[i]));
    PyMem_Free((void *)values);
    return handles;
}

/* From (name, dtype, sizes as int64 bytes, elements), which it borrows. */
static bool parse_attribute(PyObject *item, weir_attribute *out)
{
    int dtype;
    Py_ssize_t dim_bytes, size;
    if (!PyArg_ParseTuple(item, "siy#y#", &out->name, &dtype, &out->value.dims, &dim_bytes,
                          &out->value.data, &size))
        return false;
    out->value.dtype = (weir_dtype)dtype;
    out->value.rank = (int)((size_t)dim_bytes / sizeof(int64_t));
    return true;
}

/* Gives every output of a custom operator. Until it has been tried, their number is not known. */
static PyObject *graph_operate(graph_object *self, PyObject *args)
{
    enum { MOST_OUTPUTS = 65 };
    const char *domain, *name;
    PyObject *handles, *items;
    if (!PyArg_ParseTuple(args, "ssO!O!", &domain, &name, &PyList_Type, &handles, &PyList_Type,
                          &items))
        return NULL;
    size_t count = (size_t)PyList_Size(handles), attribute_count = (size_t)PyList_Size(items);
    weir_attribute *attributes =
        PyMem_Malloc(attribute_count * sizeof *attributes + count * sizeof(weir_value));
    if (!attributes)
        return PyErr_NoMemory();
    weir_value *given = (weir_value *)(attributes + attribute_count), outputs[MOST_OUTPUTS];
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++)
        given[i] = value_of(self, PyLong_AsLong(PyList_GetItem(handles, (Py_ssize_t)i)));
    for (size_t i = 0; i < attribute_count && !PyErr_Occurred(); i++)
        parse_attribute(PyList_GetItem(items, (Py_ssize_t)i), &attributes[i]);
    size_t taken = 0;
    for (size_t wanted = 1; wanted > taken && wanted <= MOST_OUTPUTS && !PyErr_Occurred();) {
        taken = wanted;
        wanted = weir_operate(self->graph, domain, name, given, count, attributes, attribute_count,
                              outputs, taken);
    }
    PyMem_Free(attributes);
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)taken);
    for (size_t i = 0; results && i < taken; i++)
        fill_tuple(&results, i, handle_of(self, outputs[i]));
    return results;
}

static PyTypeObject *graph_type;

weir_value graph_lend(weir_graph *graph, PyObject *function)
{
    graph_object *self = (graph_object *)PyType_GenericAlloc(graph_type, 0);
    if (!self)
        return NULL;
    self->graph = graph;
    const char *name;
    size_t count = 0;
    while (weir_graph_output(graph, count, NULL))
        count++;
    PyObject *outputs = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; outputs && i < count; i++) {
        PyObject *handle = handle_of(self, weir_graph_output(graph, i, &name));
        fill_tuple(&outputs, i, Py_BuildValue("NN", text_of(name), handle));
    }
    PyObject *result = outputs ? PyObject_CallFunctionObjArgs(function, self, outputs, NULL) : NULL;
    weir_value value = result ? value_of(self, PyLong_AsLong(result)) : NULL;
    self->graph = NULL; /* The function may have kept some of its values. */
    self->value_count = 0;
    Py_XDECREF(result);
    Py_XDECREF(outputs);
    Py_DECREF(&self->base);
    return value;
}

#define METHOD(name) {#name, AS_METHOD(graph_##name), METH_VARARGS, NULL}

bool add_graphs(PyObject *module)
{
    static PyMethodDef methods[] = {
        METHOD(compile),

        METHOD(type_of), METHOD(input),     METHOD(output),        METHOD(constant),
        METHOD(unary),   METHOD(binary),    METHOD(select),        METHOD(cast),
        METHOD(size),    METHOD(iota),      METHOD(gather),        METHOD(cumulate),
        METHOD(matmul),  METHOD(slice),     METHOD(transpose),     METHOD(reduce),
        METHOD(reshape), METHOD(broadcast), METHOD(concat),        METHOD(operate),
        METHOD(grad),    METHOD(watch),     METHOD(stop_gradient), {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, graph_new}, {Py_tp_dealloc, graph_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Graph", sizeof(graph_object), 0, 0, slots};
    graph_type = add_type(module, &spec);
    return graph_type && add_models(module) && add_inspections(module) && add_trainers(module);
}
