/* weir/inspect.h for Python, which reads the JSON document and keeps each inspection to one thread
 * at a time. */
#include "model.h"

#include <stdlib.h>
#include <weir/inspect.h>

/* The texts live as long as the tuple of (name, size) pairs. The caller frees them with PyMem_Free.
 */
static weir_dim *take_sizes(PyObject *pairs)
{
    Py_ssize_t count = PyTuple_Size(pairs);
    weir_dim *sizes = PyMem_Calloc((size_t)count + 1, sizeof *sizes);
    if (!sizes)
        return (void *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        long long size;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "yL", &sizes[i].name, &size)) {
            PyMem_Free(sizes);
            return NULL;
        }
        sizes[i].size = size;
    }
    return sizes;
}

static weir_status open_inspection(const recipe *r, const weir_graph *graph, const weir_dim *sizes,
                                   size_t count, weir_inspection **out_inspection)
{
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status =
        graph        ? weir_inspect_graph(graph, r->options, sizes, count, out_inspection)
        : r->is_path ? weir_inspect(r->bytes, r->settings, r->options, sizes, count, out_inspection)
                     : weir_inspect_memory(r->bytes, r->size, r->settings, r->options, sizes, count,
                                           out_inspection);
    PyEval_RestoreThread(thread);
    return status;
}

/* Takes the arguments of a Model, the sizes, and a Graph that stands in for the source, or None. */
static PyObject *inspection_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *recipe_args, *pairs, *graph;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyTuple_Type, &recipe_args, &PyTuple_Type, &pairs,
                          &graph))
        return NULL;
    recipe r;
    weir_dim *sizes = recipe_take(recipe_args, &r) ? take_sizes(pairs) : NULL;
    PyObject *object = sizes ? PyType_GenericAlloc(type, 0) : NULL;
    if (object) {
        inspection_object *self = (inspection_object *)object;
        self->source = Py_NewRef(graph == Py_None ? r.source : graph);
        if (!succeeded(open_inspection(&r, graph == Py_None ? NULL : ((graph_object *)graph)->graph,
                                       sizes, (size_t)PyTuple_Size(pairs), &self->inspection)))
            Py_CLEAR(object);
    }
    PyMem_Free(sizes);
    recipe_release(&r);
    return object;
}

static void inspection_dealloc(inspection_object *self)
{
    weir_inspection_free(self->inspection);
    Py_XDECREF(self->source);
    free_object(&self->base);
}

/* Frees the text, which came from malloc unless the status is a failure. */
static PyObject *take_text(weir_status status, char *text)
{
    PyObject *result = succeeded(status) ? text_of(text) : NULL;
    free(text);
    return result;
}

static PyObject *inspection_stage(inspection_object *self, PyObject *args)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "n", &index))
        return NULL;
    return Py_BuildValue("z", weir_inspection_stage(self->inspection, (size_t)index));
}

static PyObject *inspection_code(inspection_object *self, PyObject *args)
{
    int kernel;
    const char *stage, *text;
    if (!PyArg_ParseTuple(args, "is", &kernel, &stage))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_inspection_code(self->inspection, kernel, stage, &text);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? text_of(text) : NULL;
}

static PyObject *inspection_render(inspection_object *self, PyObject *args)
{
    const char *stage, *format, *node = NULL;
    PyObject *name;
    int radius;
    if (!PyArg_ParseTuple(args, "sOis", &stage, &name, &radius, &format) ||
        (name != Py_None && !PyArg_Parse(name, "y", &node)))
        return NULL;
    char *text;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status =
        weir_inspection_render(self->inspection, stage, node, radius, format, &text);
    PyEval_RestoreThread(thread);
    return take_text(status, text);
}

/* Takes a Program and a mapping of its inputs, or None for no profile. */
static PyObject *inspection_report(inspection_object *self, PyObject *args)
{
    PyObject *profiled, *feeds;
    if (!PyArg_ParseTuple(args, "OO", &profiled, &feeds))
        return NULL;
    program_object *p = profiled == Py_None ? NULL : (program_object *)profiled;
    inputs in = {0};
    if (p && !(pool_refresh(p) && inputs_take(p, &feeds, 1, NULL, &in)))
        return NULL;
    if (in.has_variables) {
        inputs_release(&in);
        refuse("a profile takes only arrays");
        return NULL;
    }
    char *text;
    weir_pool *pool = p ? p->pool : NULL;
    runs_in_flight++;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_inspection_report(self->inspection, pool, p ? p->program : NULL,
                                                in.tensors, in.count, &text);
    PyEval_RestoreThread(thread);
    runs_in_flight--;
    inputs_release(&in);
    return take_text(status, text);
}

static PyObject *inspection_diff(inspection_object *self, PyObject *args)
{
    inspection_object *other;
    const char *format;
    if (!PyArg_ParseTuple(args, "O!s", Py_TYPE(&self->base), &other, &format))
        return NULL;
    char *text;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_diff(self->inspection, other->inspection, format, &text, NULL);
    PyEval_RestoreThread(thread);
    return take_text(status, text);
}

bool add_inspections(PyObject *module)
{
    static PyMethodDef methods[] = {{"stage", AS_METHOD(inspection_stage), METH_VARARGS, NULL},
                                    {"code", AS_METHOD(inspection_code), METH_VARARGS, NULL},
                                    {"render", AS_METHOD(inspection_render), METH_VARARGS, NULL},
                                    {"report", AS_METHOD(inspection_report), METH_VARARGS, NULL},
                                    {"diff", AS_METHOD(inspection_diff), METH_VARARGS, NULL},
                                    {0}};
    static PyType_Slot slots[] = {{Py_tp_new, inspection_new},
                                  {Py_tp_dealloc, inspection_dealloc},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"weir._native.Inspection", sizeof(inspection_object), 0, 0, slots};
    return add_type(module, &spec);
}
