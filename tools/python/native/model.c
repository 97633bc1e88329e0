/* weir/model.h for Python. Names are bytes, and a tensor is a name, a dense array and its type. */
#include "model.h"

#include <weir/debug.h>

typedef struct model_object {
    PyObject base;
    weir_model *model;
    PyObject *contents; /* the bytes that it was read from, if any */
} model_object;

/* On success, the caller releases the feed's tensor and then the view. */
static bool view_feed(PyObject *triple, Py_buffer *out_view, weir_feed *out_feed)
{
    PyObject *array;
    int dtype;
    if (!PyArg_ParseTuple(triple, "yOi", &out_feed->name, &array, &dtype))
        return false;
    if ((out_feed->tensor = device_tensor_of(array))) {
        weir_tensor_retain(out_feed->tensor);
        *out_view = (Py_buffer){0};
        return true;
    }
    if (PyObject_GetBuffer(array, out_view, PyBUF_C_CONTIGUOUS) < 0)
        return false;
    if (succeeded(weir_tensor_wrap((weir_dtype)dtype, out_view->ndim,
                                   (const int64_t *)out_view->shape,
                                   out_view->len ? out_view->buf : NULL, &out_feed->tensor)))
        return true;
    PyBuffer_Release(out_view);
    return false;
}

/* ---- Opening ------------------------------------------------------------------------------- */

static bool set_pin(weir_import_options *options, PyObject *triple)
{
    Py_buffer view;
    weir_feed feed;
    if (!view_feed(triple, &view, &feed))
        return false;
    weir_status status = weir_import_options_pin(options, feed.name, feed.tensor);
    weir_tensor_release(feed.tensor);
    PyBuffer_Release(&view);
    return succeeded(status);
}

/* A name and a tuple of sizes, each a number or a name. */
static bool set_shape(weir_import_options *options, PyObject *pair)
{
    const char *name;
    PyObject *sizes;
    if (!PyArg_ParseTuple(pair, "yO!", &name, &PyTuple_Type, &sizes))
        return false;
    weir_dim dims[WEIR_MAX_RANK] = {{0}};
    Py_ssize_t rank = Py_MIN(PyTuple_Size(sizes), WEIR_MAX_RANK + 1);
    for (Py_ssize_t axis = 0; axis < Py_MIN(rank, WEIR_MAX_RANK); axis++) {
        PyObject *item = PyTuple_GetItem(sizes, axis);
        long long size = -1;
        if (!(PyUnicode_Check(item) ? PyArg_Parse(item, "s", &dims[axis].name)
                                    : PyArg_Parse(item, "L", &size)))
            return false;
        dims[axis].size = size;
    }
    return succeeded(weir_import_options_set_shape(options, name, (int)rank, dims));
}

static bool set_exposed(weir_import_options *options, PyObject *item)
{
    const char *name;
    return PyArg_Parse(item, "y", &name) && succeeded(weir_import_options_expose(options, name));
}

static bool set_tap(weir_import_options *options, PyObject *item)
{
    const char *name;
    return PyArg_Parse(item, "y", &name) && succeeded(weir_import_options_tap(options, name));
}

static bool set_each(weir_import_options *options, PyObject *tuple,
                     bool (*set)(weir_import_options *options, PyObject *item))
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!set(options, PyTuple_GetItem(tuple, i)))
            return false;
    return true;
}

bool recipe_take(PyObject *args, recipe *out_recipe)
{
    recipe *r = out_recipe;
    *r = (recipe){0};
    PyObject *compile_settings, *pins, *shapes, *exposed, *taps;
    const char *params;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "SpO!O!O!O!yO!", &r->source, &r->is_path, &PyTuple_Type,
                          &compile_settings, &PyTuple_Type, &pins, &PyTuple_Type, &shapes,
                          &PyTuple_Type, &exposed, &params, &PyTuple_Type, &taps) ||
        !(r->is_path ? PyArg_Parse(r->source, "y", &r->bytes)
                     : PyArg_Parse(r->source, "y#", &r->bytes, &size)))
        return false;
    r->size = (size_t)size;
    return make_options(compile_settings, &r->options) &&
           succeeded(weir_import_options_create(&r->settings)) &&
           set_each(r->settings, exposed, set_exposed) && set_each(r->settings, taps, set_tap) &&
           set_each(r->settings, shapes, set_shape) && set_each(r->settings, pins, set_pin) &&
           (!*params || succeeded(weir_import_options_set_params(r->settings, params)));
}

void recipe_release(recipe *r)
{
    weir_import_options_free(r->settings);
    weir_options_free(r->options);
}

static bool open_model(model_object *self, const recipe *r)
{
    self->contents = r->is_path ? NULL : Py_NewRef(r->source);
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status =
        r->is_path
            ? weir_model_open(r->bytes, r->settings, r->options, &self->model)
            : weir_model_open_memory(r->bytes, r->size, r->settings, r->options, &self->model);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

static PyObject *model_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    recipe r;
    PyObject *self = recipe_take(args, &r) ? PyType_GenericAlloc(type, 0) : NULL;
    if (self && !open_model((model_object *)self, &r))
        Py_CLEAR(self);
    recipe_release(&r);
    return self;
}

static void model_dealloc(model_object *self)
{
    weir_model_free(self->model);
    Py_XDECREF(self->contents);
    free_object(&self->base);
}

/* ---- Describing ---------------------------------------------------------------------------- */

PyObject *describe_port(const weir_declared *port)
{
    PyObject *shape = port->rank < 0 ? Py_NewRef(Py_None) : PyTuple_New(port->rank);
    for (int axis = 0; shape && axis < port->rank; axis++) {
        weir_dim dim = port->dims[axis];
        fill_tuple(&shape, (size_t)axis,
                   dim.size < 0 ? text_of(dim.name ? dim.name : "?")
                                : PyLong_FromLongLong(dim.size));
    }
    return Py_BuildValue("NiNI", text_of(port->name), (int)port->dtype, shape, port->flags);
}

static PyObject *model_declared(model_object *self, PyObject *of_outputs)
{
    const weir_interface *interface = weir_model_interface(self->model);
    const weir_declared *(*get)(const weir_interface *, size_t) =
        of_outputs == Py_True ? weir_interface_output : weir_interface_input;
    size_t count = 0;
    while (get(interface, count))
        count++;
    PyObject *ports = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; ports && i < count; i++)
        fill_tuple(&ports, i, describe_port(get(interface, i)));
    return ports;
}

static PyObject *model_metadata(model_object *self, PyObject *Py_UNUSED(args))
{
    const weir_interface *interface = weir_model_interface(self->model);
    const char *value;
    size_t count = 0;
    while (weir_interface_metadata(interface, count, &value))
        count++;
    PyObject *pairs = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; pairs && i < count; i++) {
        const char *key = weir_interface_metadata(interface, i, &value);
        fill_tuple(&pairs, i, Py_BuildValue("NN", text_of(key), text_of(value)));
    }
    return pairs;
}

/* ---- Selecting ----------------------------------------------------------------------------- */

typedef struct feed_list {
    size_t count;
    Py_buffer *views;
    weir_feed *feeds;
} feed_list;

/* Call feeds_release afterwards, even if this fails. */
static bool feeds_view(PyObject *triples, feed_list *out)
{
    size_t count = (size_t)PyTuple_Size(triples);
    *out = (feed_list){.views = PyMem_Calloc(count, sizeof(Py_buffer) + sizeof(weir_feed))};
    if (!out->views) {
        PyErr_NoMemory();
        return false;
    }
    out->feeds = (weir_feed *)(out->views + count);
    while (out->count < count && view_feed(PyTuple_GetItem(triples, (Py_ssize_t)out->count),
                                           &out->views[out->count], &out->feeds[out->count]))
        out->count++;
    return out->count == count;
}

static void feeds_release(const feed_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        weir_tensor_release(list->feeds[i].tensor);
        PyBuffer_Release(&list->views[i]);
    }
    PyMem_Free(list->views);
}

/* Gives the program's address, by which to know it again, and its capsule. */
static PyObject *model_select(model_object *self, PyObject *args)
{
    PyObject *triples, *result = NULL;
    int is_retry;
    if (!PyArg_ParseTuple(args, "O!p", &PyTuple_Type, &triples, &is_retry))
        return NULL;
    feed_list in;
    weir_program *program = NULL;
    weir_status status = NULL;
    if (feeds_view(triples, &in)) {
        PyThreadState *thread = PyEval_SaveThread();
        status = weir_model_select(self->model, in.feeds, in.count, is_retry, &program);
        PyEval_RestoreThread(thread);
    }
    feeds_release(&in);
    if (succeeded(status) && program)
        result = Py_BuildValue("nN", (Py_ssize_t)program, program_capsule(program));
    return result;
}

/* ---- Debugging ----------------------------------------------------------------------------- */

static const char diagnosis_name[] = "weir_diagnosis";

static void free_diagnosis(PyObject *capsule)
{
    weir_diagnosis_free(PyCapsule_GetPointer(capsule, diagnosis_name));
}

/* Gives the diagnosis's capsule, its fault and its three texts. */
static PyObject *model_debug(model_object *self, PyObject *args)
{
    PyObject *inputs_given, *references_given;
    double tolerance;
    if (!PyArg_ParseTuple(args, "O!O!d", &PyTuple_Type, &inputs_given, &PyTuple_Type,
                          &references_given, &tolerance))
        return NULL;
    feed_list in, references = {0};
    weir_diagnosis *d = NULL;
    weir_status status = NULL;
    if (feeds_view(inputs_given, &in) && feeds_view(references_given, &references)) {
        PyThreadState *thread = PyEval_SaveThread();
        status = weir_model_debug(NULL, self->model, in.feeds, in.count, references.feeds,
                                  references.count, tolerance, &d);
        PyEval_RestoreThread(thread);
    }
    feeds_release(&in);
    feeds_release(&references);
    PyObject *capsule =
        succeeded(status) && d ? PyCapsule_New(d, diagnosis_name, free_diagnosis) : NULL;
    if (!capsule) {
        weir_diagnosis_free(d);
        return NULL;
    }
    return Py_BuildValue("NiNNN", capsule, (int)weir_diagnosis_fault(d),
                         text_of(weir_diagnosis_origin(d)), text_of(weir_diagnosis_tensor(d)),
                         text_of(weir_diagnosis_text(d)));
}

static PyObject *cut_diagnosis(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *folder;
    const weir_diagnosis *d = PyArg_ParseTuple(args, "Oy", &capsule, &folder)
                                  ? PyCapsule_GetPointer(capsule, diagnosis_name)
                                  : NULL;
    if (!d)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_diagnosis_cut(d, folder);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

bool add_models(PyObject *module)
{
    static PyMethodDef methods[] = {{"declared", AS_METHOD(model_declared), METH_O, NULL},
                                    {"metadata", AS_METHOD(model_metadata), METH_NOARGS, NULL},
                                    {"select", AS_METHOD(model_select), METH_VARARGS, NULL},
                                    {"debug", AS_METHOD(model_debug), METH_VARARGS, NULL},
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, model_new}, {Py_tp_dealloc, model_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Model", sizeof(model_object), 0, 0, slots};
    static PyMethodDef functions[] = {{"cut_diagnosis", cut_diagnosis, METH_VARARGS, NULL}, {0}};
    return add_type(module, &spec) && PyModule_AddFunctions(module, functions) == 0;
}
