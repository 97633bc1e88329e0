/* The base class of weir.Program: a loaded program, its signature and its pool. */
#include "native.h"

static const char capsule_name[] = "weir_program";

static void release_capsule(PyObject *capsule)
{
    weir_program_release(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *program_capsule(weir_program *program)
{
    PyObject *capsule = PyCapsule_New(program, capsule_name, release_capsule);
    if (!capsule)
        weir_program_release(program);
    return capsule;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *path;
    const char *device;
    if (!PyArg_ParseTuple(args, "O&z", PyUnicode_FSConverter, &path, &device))
        return NULL;
    const char *text = PyBytes_AsString(path);
    weir_program *program;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_program_load_on(text, device, &program);
    PyEval_RestoreThread(thread);
    Py_DECREF(path);
    return succeeded(status) ? program_capsule(program) : NULL;
}

static PyObject *load_bytes(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer view;
    const char *device;
    if (!PyArg_ParseTuple(args, "y*z", &view, &device))
        return NULL;
    weir_program *program;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_program_load_copy_on(view.buf, (size_t)view.len, device, &program);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return succeeded(status) ? program_capsule(program) : NULL;
}

/* ---- The signature ------------------------------------------------------------------------- */

typedef const weir_port *port_getter(const weir_program *program, size_t index);

static PyObject *map_ports(const weir_program *program, port_getter *get, size_t count,
                           PyObject *(*describe)(const weir_port *port))
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        fill_tuple(&tuple, i, describe(get(program, i)));
    return tuple;
}

static PyObject *port_name(const weir_port *port)
{
    return text_of(weir_port_name(port));
}

static PyObject *port_array_type(const weir_port *port)
{
    return call_python("weir._arrays", "result_type", "(i)", (int)weir_port_dtype(port));
}

static PyObject *port_description(const weir_port *port)
{
    int rank = weir_port_rank(port);
    PyObject *shape = PyTuple_New(rank);
    for (int axis = 0; shape && axis < rank; axis++) {
        int64_t size = weir_port_dim(port, axis);
        fill_tuple(&shape, (size_t)axis,
                   size < 0 ? text_of(weir_port_dim_name(port, axis)) : PyLong_FromLongLong(size));
    }
    return Py_BuildValue("NiN", port_name(port), (int)weir_port_dtype(port), shape);
}

static PyObject *program_ports(program_object *self, PyObject *Py_UNUSED(args))
{
    PyObject *in =
        map_ports(self->program, weir_program_input, self->input_count, port_description);
    if (!in)
        return NULL;
    return Py_BuildValue(
        "NN", in,
        map_ports(self->program, weir_program_output, self->output_count, port_description));
}

static bool prepare_inputs(program_object *self)
{
    self->input_count = self->program ? weir_program_input_count(self->program) : 0;
    self->input_names = map_ports(self->program, weir_program_input, self->input_count, port_name);
    if (!self->input_names || !(self->input_places = PyDict_New()))
        return false;
    size_t size_count = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        PyObject *name = PyTuple_GetItem(self->input_names, (Py_ssize_t)i);
        PyObject *place = PyLong_FromSize_t(i);
        bool is_stored = place && PyDict_SetItem(self->input_places, name, place) == 0;
        Py_XDECREF(place);
        if (!is_stored)
            return false;
        size_count += (size_t)weir_port_rank(weir_program_input(self->program, i)) + 1;
    }
    self->last = (last_run){INFINITY, PyMem_Calloc(size_count, sizeof(double))};
    return self->last.sizes || PyErr_NoMemory();
}

static bool prepare_outputs(program_object *self)
{
    size_t count = self->output_count =
        self->program ? weir_program_output_count(self->program) : 0;
    self->array_types = map_ports(self->program, weir_program_output, count, port_array_type);
    if (!self->array_types)
        return false;
    self->outputs_type =
        call_python("weir._program", "outputs_type", "(N)",
                    map_ports(self->program, weir_program_output, count, port_name));
    return self->outputs_type;
}

/* ---- The class ----------------------------------------------------------------------------- */

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *capsule;
    int thread_count;
    if (!PyArg_ParseTuple(args, "Oi", &capsule, &thread_count))
        return NULL;
    /* None is for a subclass whose every run needs a program of its own. */
    weir_program *program = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, capsule_name);
    program_object *self = PyErr_Occurred() ? NULL : (program_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    if (program)
        weir_program_retain(program);
    self->program = program;
    self->threads = thread_count;
    if (pool_refresh(self) && prepare_inputs(self) && prepare_outputs(self))
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

static void program_dealloc(program_object *self)
{
    Py_XDECREF(self->input_names);
    Py_XDECREF(self->input_places);
    Py_XDECREF(self->array_types);
    Py_XDECREF(self->outputs_type);
    PyMem_Free(self->last.sizes);
    weir_program_release(self->program);
    free_object(&self->base);
}

static PyObject *program_run(program_object *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords)
{
    inputs in;
    return pool_refresh(self) && inputs_take(self, args, count, keywords, &in) ? run_now(self, &in)
                                                                               : NULL;
}

static PyObject *program_start(program_object *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords)
{
    inputs in;
    bool is_ready =
        count > 0 ? pool_refresh(self) && inputs_take(self, args + 1, count - 1, keywords, &in)
                  : refuse("the callback is missing");
    return is_ready ? run_later(self, &in, args[0]) : NULL;
}

static PyObject *program_enqueue(program_object *self, PyObject *const *args, Py_ssize_t count,
                                 PyObject *keywords)
{
    inputs in;
    return pool_refresh(self) && inputs_take(self, args, count, keywords, &in) ? enqueue(self, &in)
                                                                               : NULL;
}

static PyObject *program_profile(program_object *self, PyObject *const *args, Py_ssize_t count)
{
    inputs in;
    long run_count = count > 0 ? PyLong_AsLong(args[0]) : 0;
    bool is_ready = count > 0 ? !PyErr_Occurred() && pool_refresh(self) &&
                                    inputs_take(self, args + 1, count - 1, NULL, &in)
                              : refuse("the number of runs is missing");
    return is_ready ? profile_now(self, &in, run_count) : NULL;
}

static void release_program(void *program)
{
    weir_program_release(program);
}

/* An array over the program's bytes, the threads that it asked for, and its device. */
static PyObject *program_state(program_object *self, PyObject *Py_UNUSED(args))
{
    size_t size;
    void *bytes = (void *)weir_program_bytes(self->program, &size);
    weir_tensor *tensor;
    if (!succeeded(weir_tensor_adopt(WEIR_U8, 1, &(int64_t){(int64_t)size}, bytes, release_program,
                                     self->program, &tensor)))
        return NULL;
    weir_program_retain(self->program);
    PyObject *array = array_over(tensor, NULL, true);
    weir_tensor_release(tensor);
    return Py_BuildValue("Nis", array, self->threads, weir_program_device(self->program));
}

static PyObject *program_save(program_object *self, PyObject *argument)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(argument, &path))
        return NULL;
    const char *text = PyBytes_AsString(path);
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_program_save(self->program, text);
    PyEval_RestoreThread(thread);
    Py_DECREF(path);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *program_threads(program_object *self, void *Py_UNUSED(closure))
{
    return pool_refresh(self) ? PyLong_FromLong(weir_pool_thread_count(self->pool)) : NULL;
}

static PyObject *program_device(program_object *self, void *Py_UNUSED(closure))
{
    return self->program ? PyUnicode_FromString(weir_program_device(self->program))
                         : Py_NewRef(Py_None);
}

bool add_programs(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"load", load, METH_VARARGS, NULL}, {"load_bytes", load_bytes, METH_VARARGS, NULL}, {0}};
    static PyMethodDef methods[] = {
        {"run", AS_METHOD(program_run), METH_FASTCALL | METH_KEYWORDS,
         "run($self, /, *inputs, **named_inputs)\n--\n\n"
         "Runs the program on one dict of inputs, or on inputs by position and keyword.\n\n"
         "Inputs may be variables, and `out=` names variables to update, as for `enqueue`."},
        {"enqueue", AS_METHOD(program_enqueue), METH_FASTCALL | METH_KEYWORDS,
         "enqueue($self, /, *inputs, **named_inputs)\n--\n\n"
         "Starts a run, and at once gives its results as variables. Arrays are copied.\n\n"
         "`out=` names variables to update: one, a list with None for new ones, or a dict."},
        {"save", AS_METHOD(program_save), METH_O,
         "save($self, path, /)\n--\n\nWrites a `.weir` file for `weir.load`."},
        {"_start", AS_METHOD(program_start), METH_FASTCALL | METH_KEYWORDS, NULL},
        {"_profile", AS_METHOD(program_profile), METH_FASTCALL, NULL},
        {"_state", AS_METHOD(program_state), METH_NOARGS, NULL},
        {"_ports", AS_METHOD(program_ports), METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef properties[] = {
        {"threads", (getter)program_threads, NULL, "How many threads may compute at once.", NULL},
        {"_device", (getter)program_device, NULL, NULL, NULL},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_new, program_new},
                                  {Py_tp_dealloc, program_dealloc},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"weir._native.Program", sizeof(program_object), 0,
                               Py_TPFLAGS_BASETYPE, slots};
    return add_type(module, &spec) && PyModule_AddFunctions(module, functions) == 0;
}
