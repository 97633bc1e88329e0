/* weir/trace.h for Python. */
#include "native.h"

#include <weir/trace.h>

/* ---- Profiles ------------------------------------------------------------------------------ */

static PyObject *describe_rows(const weir_profile *profile)
{
    size_t count = weir_profile_row_count(profile);
    PyObject *rows = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; rows && i < count; i++) {
        const weir_profile_row *row = weir_profile_row_at(profile, i);
        fill_tuple(&rows, i,
                   Py_BuildValue("LNNLLLL", (long long)row->step, text_of(row->kernel),
                                 text_of(row->origin), (long long)row->calls,
                                 (long long)row->nanoseconds, (long long)row->flops,
                                 (long long)row->bytes));
    }
    return rows;
}

PyObject *profile_now(program_object *p, inputs *in, long run_count)
{
    weir_profile *profile = NULL;
    bool is_good = (!in->has_variables && !in->out) || refuse("a profile takes only arrays");
    is_good = is_good && succeeded(weir_profile_create(p->program, &profile));
    for (long run = 0; is_good && run < run_count; run++) {
        weir_pool *pool = p->pool;
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status = weir_profile_call(pool, profile, in->tensors, in->count);
        PyEval_RestoreThread(thread);
        is_good = succeeded(status) && PyErr_CheckSignals() == 0;
    }
    inputs_release(in);
    PyObject *rows = is_good ? describe_rows(profile) : NULL;
    weir_profile_free(profile);
    return rows;
}

/* ---- Traces. The GIL is kept, so that one thread at a time uses each. ---------------------- */

typedef struct trace_object {
    PyObject base;
    weir_trace *trace;
} trace_object;

static PyObject *trace_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    Py_ssize_t max_bytes;
    if (!PyArg_ParseTuple(args, "n", &max_bytes) ||
        (max_bytes < 0 && !refuse("max_bytes is negative")))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !succeeded(weir_trace_start((size_t)max_bytes, &((trace_object *)self)->trace)))
        Py_CLEAR(self);
    return self;
}

static void trace_dealloc(trace_object *self)
{
    weir_trace_free(self->trace);
    free_object(&self->base);
}

static PyObject *trace_lost_count(trace_object *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(weir_trace_lost_count(self->trace));
}

static PyObject *trace_spans(trace_object *self, PyObject *Py_UNUSED(args))
{
    size_t count = weir_trace_span_count(self->trace);
    PyObject *spans = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; spans && i < count; i++) {
        const weir_span *s = weir_trace_span(self->trace, i);
        fill_tuple(&spans, i,
                   Py_BuildValue("iiiiLLLLLNN", (int)s->kind, s->thread, s->seat, s->victim,
                                 (long long)s->start, (long long)s->end, (long long)s->run,
                                 (long long)s->step, (long long)s->tiles, text_of(s->kernel),
                                 text_of(s->origin)));
    }
    return spans;
}

static PyObject *trace_save(trace_object *self, PyObject *argument)
{
    const char *path;
    return PyArg_Parse(argument, "y", &path) && succeeded(weir_trace_save(self->trace, path))
               ? Py_NewRef(Py_None)
               : NULL;
}

bool add_traces(PyObject *module)
{
    static PyMethodDef methods[] = {{"lost_count", AS_METHOD(trace_lost_count), METH_NOARGS, NULL},
                                    {"spans", AS_METHOD(trace_spans), METH_NOARGS, NULL},
                                    {"save", AS_METHOD(trace_save), METH_O, NULL},
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, trace_new}, {Py_tp_dealloc, trace_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Trace", sizeof(trace_object), 0, 0, slots};
    return add_type(module, &spec);
}
