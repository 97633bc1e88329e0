/* The base class of weir.Variable, and the runs that read and write variables. */
#include "native.h"

typedef struct variable_object {
    PyObject base;
    weir_variable *variable;

    /* Of the last write that was asked for, so that tracing need not wait for it. */
    int dtype, rank;
} variable_object;

enum { NO_VALUE = 0, UNKNOWN_TYPE = -1 };

static PyTypeObject *variable_type, *public_type;

bool is_variable(PyObject *object)
{
    return PyObject_TypeCheck(object, variable_type);
}

static weir_variable *handle_of(PyObject *variable)
{
    return ((variable_object *)variable)->variable;
}

weir_variable **handles_of(PyObject *variables)
{
    Py_ssize_t count = PyTuple_Size(variables);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(variables, i);
        if (!is_variable(item)) {
            refuse("item %zd is a %R, but must be a weir.Variable", i, Py_TYPE(item));
            return NULL;
        }
    }
    weir_variable **handles = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof(void *));
    if (!handles && count >= 0)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; handles && i < count; i++)
        handles[i] = handle_of(PyTuple_GetItem(variables, i));
    return handles;
}

static void note_write(PyObject *variable, int dtype, int rank)
{
    ((variable_object *)variable)->dtype = dtype;
    ((variable_object *)variable)->rank = rank;
}

static PyObject *make_variable(PyTypeObject *type, weir_tensor *value, bool is_home)
{
    variable_object *self = (variable_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    if (value)
        note_write(&self->base, (int)weir_tensor_dtype(value), weir_tensor_rank(value));
    if (succeeded(
            (is_home ? weir_variable_create_in : weir_variable_create)(value, &self->variable)))
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

PyObject *variable_over(weir_variable *handle, weir_dtype dtype, int rank)
{
    PyObject *self = PyType_GenericAlloc(public_type, 0);
    if (self) {
        weir_variable_retain(((variable_object *)self)->variable = handle);
        note_write(self, (int)dtype, rank);
    }
    return self;
}

static PyObject *variable_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *memory;
    int is_home;
    weir_tensor *value = NULL;
    if (!PyArg_ParseTuple(args, "Op", &memory, &is_home) ||
        (memory != Py_None && !(value = tensor_of(memory))))
        return NULL;
    return make_variable(type, value, is_home);
}

static void variable_dealloc(variable_object *self)
{
    weir_variable_release(self->variable);
    free_object(&self->base);
}

static PyObject *variable_kind(variable_object *self, void *Py_UNUSED(closure))
{
    return Py_BuildValue("ii", self->dtype, self->rank);
}

/* Unless a later write has said otherwise. */
static PyObject *variable_learn_type(variable_object *self, PyObject *args)
{
    int dtype, rank;
    if (!PyArg_ParseTuple(args, "ii", &dtype, &rank))
        return NULL;
    if (self->dtype == UNKNOWN_TYPE)
        note_write(&self->base, dtype, rank);
    Py_RETURN_NONE;
}

/* ---- Running programs ---------------------------------------------------------------------- */

static PyObject *list_targets(const program_object *p, PyObject *out)
{
    if (is_variable(out))
        return PyTuple_Pack(1, out);
    if (PyList_Check(out) || PyTuple_Check(out))
        return PySequence_Tuple(out);
    return call_python("weir._variables", "targets_by_name", "(OO)", p->outputs_type, out);
}

static bool check_targets(const program_object *p, PyObject *targets)
{
    if ((size_t)PyTuple_Size(targets) != p->output_count)
        return refuse("the program gives %zu outputs, but out names %zd; use None for the rest",
                      p->output_count, PyTuple_Size(targets));
    for (Py_ssize_t i = 0; i < PyTuple_Size(targets); i++) {
        PyObject *item = PyTuple_GetItem(targets, i);
        if (item != Py_None && !is_variable(item))
            return refuse("out holds a %R, but takes only weir.Variable and None", Py_TYPE(item));
    }
    return true;
}

PyObject *targets_take(const program_object *p, const inputs *in)
{
    PyObject *targets = list_targets(p, in->out);
    if (targets && !check_targets(p, targets))
        Py_CLEAR(targets);
    return targets;
}

/* Gives a reference. The engine may let go of it on a worker, after the run is seen to have ended,
 * so it never gets a tensor whose DLPack deleter needs the GIL. */
static weir_variable *variable_for_input(const inputs *in, size_t index, bool copies)
{
    weir_tensor *given = in->tensors[index];
    weir_variable *variable = NULL;
    if (!given) {
        variable = handle_of(in->views[index].obj);
        weir_variable_retain(variable);
    } else if (copies || in->views[index].itemsize == 0) {
        weir_tensor *copy = copy_tensor(given, NULL);
        if (copy)
            succeeded(weir_variable_create(copy, &variable));
        weir_tensor_release(copy);
    } else {
        succeeded(weir_variable_create(given, &variable));
    }
    return variable;
}

static bool start(const program_object *p, const inputs *in, PyObject *targets, bool copies,
                  weir_run **out_run)
{
    weir_variable **sources = PyMem_Calloc(in->count + p->output_count, sizeof(void *));
    if (!sources)
        return PyErr_NoMemory();
    weir_variable **sinks = sources + in->count;
    for (size_t i = 0; targets && i < p->output_count; i++) {
        PyObject *target = PyTuple_GetItem(targets, (Py_ssize_t)i);
        sinks[i] = target == Py_None ? NULL : handle_of(target);
    }
    bool is_ready = true;
    for (size_t i = 0; is_ready && i < in->count; i++)
        is_ready = (sources[i] = variable_for_input(in, i, copies));

    bool has_started = is_ready && wait_for_room(INFINITY) &&
                       succeeded(weir_enqueue(p->pool, p->program, sources, in->count, sinks,
                                              p->output_count, out_run));
    for (size_t i = 0; has_started && i < p->output_count; i++) {
        const weir_port *port = weir_program_output(p->program, i);
        if (sinks[i])
            note_write(PyTuple_GetItem(targets, (Py_ssize_t)i), (int)weir_port_dtype(port),
                       weir_port_rank(port));
    }
    for (size_t i = 0; i < in->count; i++)
        weir_variable_release(sources[i]);
    PyMem_Free((void *)sources);
    return has_started;
}

bool enqueue_run(const program_object *p, const inputs *in, PyObject *targets, weir_run **out_run)
{
    return start(p, in, targets, false, out_run);
}

/* `named` may be NULL. */
static PyObject *complete_targets(const program_object *p, PyObject *named)
{
    PyObject *targets = PyTuple_New((Py_ssize_t)p->output_count);
    for (size_t i = 0; targets && i < p->output_count; i++) {
        PyObject *target = named ? PyTuple_GetItem(named, (Py_ssize_t)i) : Py_None;
        fill_tuple(&targets, i,
                   target == Py_None ? make_variable(public_type, NULL, false) : Py_NewRef(target));
    }
    return targets;
}

/* No future says when the caller may touch its arrays again, so they are copied. */
PyObject *enqueue(program_object *p, inputs *in)
{
    PyObject *named = in->out ? targets_take(p, in) : NULL;
    PyObject *targets = named || !in->out ? complete_targets(p, named) : NULL;
    PyObject *results =
        targets ? PyObject_CallFunctionObjArgs(p->outputs_type, targets, NULL) : NULL;
    weir_run *run = NULL;
    if (results && start(p, in, targets, true, &run))
        count_until_finished(run);
    else
        Py_CLEAR(results);
    weir_run_release(run);
    Py_XDECREF(targets);
    Py_XDECREF(named);
    inputs_release(in);
    return results;
}

/* ---- Reading and writing. Shared memory may be copied at once, so the GIL is released. ------ */

typedef weir_status variables_call(weir_variable *const *variables, size_t count,
                                   weir_run **out_run);

static PyObject *call_on(variables_call *call, PyObject *args, bool gives_values)
{
    PyObject *variables, *timeout;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &variables, &timeout) ||
        !seconds_of(timeout, &seconds))
        return NULL;
    weir_variable **handles = handles_of(variables);
    PyObject *result = NULL;
    if (handles && wait_for_room(seconds)) {
        size_t count = (size_t)PyTuple_Size(variables);
        weir_run *run;
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status = call(handles, count, &run);
        PyEval_RestoreThread(thread);
        result = run_adopt(status, run, gives_values ? count : 0);
    }
    PyMem_Free((void *)handles);
    return result;
}

static PyObject *fetch(PyObject *Py_UNUSED(module), PyObject *args)
{
    return call_on(weir_fetch, args, true);
}

static PyObject *barrier(PyObject *Py_UNUSED(module), PyObject *args)
{
    return call_on(weir_barrier, args, false);
}

static PyObject *assign(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *variable, *memory;
    weir_tensor *value = NULL;
    if (!PyArg_ParseTuple(args, "O!O", variable_type, &variable, &memory) ||
        (memory != Py_None && !(value = tensor_of(memory))) || !wait_for_room(INFINITY))
        return NULL;
    weir_variable *handle = handle_of(variable);
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_assign(&handle, &value, 1, NULL);
    PyEval_RestoreThread(thread);
    if (!succeeded(status))
        return NULL;
    if (value)
        note_write(variable, (int)weir_tensor_dtype(value), weir_tensor_rank(value));
    else if (((variable_object *)variable)->dtype != NO_VALUE)
        forget_type(variable);
    Py_RETURN_NONE;
}

void forget_type(PyObject *variable)
{
    note_write(variable, UNKNOWN_TYPE, 0);
}

static PyObject *set_variable_class(PyObject *Py_UNUSED(module), PyObject *type)
{
    public_type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

bool add_variables(PyObject *module)
{
    static PyMethodDef functions[] = {{"fetch", fetch, METH_VARARGS, NULL},
                                      {"barrier", barrier, METH_VARARGS, NULL},
                                      {"assign", assign, METH_VARARGS, NULL},
                                      {"set_variable_class", set_variable_class, METH_O, NULL},
                                      {0}};
    static PyMethodDef methods[] = {
        {"_learn_type", AS_METHOD(variable_learn_type), METH_VARARGS, NULL}, {0}};
    static PyGetSetDef properties[] = {{"_kind", (getter)variable_kind, NULL, NULL, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_new, variable_new},
                                  {Py_tp_dealloc, variable_dealloc},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"weir._native.Variable", sizeof(variable_object), 0,
                               Py_TPFLAGS_BASETYPE, slots};
    variable_type = add_type(module, &spec);
    return variable_type && PyModule_AddFunctions(module, functions) == 0;
}
