/* weir/train.h for Python. A call may compile, so each gives up the GIL. */
#include "model.h"

#include <stdlib.h>
#include <weir/train.h>

typedef struct trainer_object {
    PyObject base;
    weir_trainer *trainer;
    PyObject *contents;   /* the bytes that it was read from, if any */
    program_object place; /* no object: only what chooses a pool */
} trainer_object;

/* ---- Making -------------------------------------------------------------------------------- */

typedef struct python_loss {
    PyObject *function;
    PyThreadState *thread;
} python_loss;

/* An exception stays set until the trainer has failed for it. */
static weir_value trace_loss(void *context, weir_graph *graph)
{
    python_loss *loss = context;
    PyEval_RestoreThread(loss->thread);
    weir_value value = graph_lend(graph, loss->function);
    loss->thread = PyEval_SaveThread();
    return value;
}

static bool set_optimizer(weir_trainer_options *options, PyObject *numbers)
{
    double x[4];
    int nesterov;
    if (PyTuple_Size(numbers) == 3)
        return PyArg_ParseTuple(numbers, "ddp", &x[0], &x[1], &nesterov) &&
               succeeded(weir_trainer_options_set_sgd(options, x[0], x[1], nesterov));
    return PyArg_ParseTuple(numbers, "dddd", &x[0], &x[1], &x[2], &x[3]) &&
           succeeded(weir_trainer_options_set_adamw(options, x[0], x[1], x[2], x[3]));
}

static bool add_weights(weir_trainer_options *options, PyObject *trainable, PyObject *weights)
{
    const char *name;
    for (Py_ssize_t i = 0; i < PyTuple_Size(trainable); i++)
        if (!PyArg_Parse(PyTuple_GetItem(trainable, i), "y", &name) ||
            !succeeded(weir_trainer_options_add_trainable(options, name)))
            return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(weights); i++) {
        PyObject *memory;
        const weir_tensor *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(weights, i), "yO", &name, &memory) ||
            !(value = tensor_of(memory)) ||
            !succeeded(weir_trainer_options_add_weight(options, name, value)))
            return false;
    }
    return true;
}

/* `settings` is a weir._training.Plan. The caller frees *out_options, even after a failure. */
static bool make_trainer_options(PyObject *settings, python_loss *loss,
                                 weir_trainer_options **out_options)
{
    PyObject *trainable, *weights, *optimizer;
    const char *output;
    int kind, class_axis, is_training_mode;
    double clip_norm;
    unsigned long long seed;
    if (!PyArg_ParseTuple(settings, "O!O!iziOO!dKp", &PyTuple_Type, &trainable, &PyTuple_Type,
                          &weights, &kind, &output, &class_axis, &loss->function, &PyTuple_Type,
                          &optimizer, &clip_norm, &seed, &is_training_mode) ||
        !succeeded(weir_trainer_options_create(out_options)))
        return false;
    weir_trainer_options *options = *out_options;
    return add_weights(options, trainable, weights) && set_optimizer(options, optimizer) &&
           (!kind || succeeded(weir_trainer_options_set_loss(options, (weir_loss)kind, output))) &&
           (loss->function == Py_None ||
            succeeded(weir_trainer_options_set_loss_function(options, trace_loss, loss))) &&
           succeeded(weir_trainer_options_set_class_axis(options, class_axis)) &&
           succeeded(weir_trainer_options_set_clip_norm(options, clip_norm)) &&
           succeeded(weir_trainer_options_set_seed(options, seed)) &&
           succeeded(weir_trainer_options_set_training_mode(options, is_training_mode));
}

static bool open_trainer(trainer_object *self, const recipe *r, python_loss *loss,
                         const weir_trainer_options *options)
{
    loss->thread = PyEval_SaveThread();
    weir_status status =
        !r->is_path ? weir_trainer_open_memory(r->bytes, r->size, r->settings, options, r->options,
                                               &self->trainer)
                    : weir_trainer_open(r->bytes, r->settings, options, r->options, &self->trainer);
    PyEval_RestoreThread(loss->thread);
    self->contents = r->is_path ? NULL : Py_NewRef(r->source);
    if (!PyErr_Occurred())
        return succeeded(status);
    weir_status_free(status);
    return false;
}

static PyObject *trainer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *model, *settings;
    int threads;
    if (!PyArg_ParseTuple(args, "O!O!i", &PyTuple_Type, &model, &PyTuple_Type, &settings, &threads))
        return NULL;
    trainer_object *self = (trainer_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->place.threads = threads;
    recipe r;
    python_loss loss;
    weir_trainer_options *options = NULL;
    if (!(recipe_take(model, &r) && make_trainer_options(settings, &loss, &options) &&
          pool_refresh(&self->place) && open_trainer(self, &r, &loss, options)))
        Py_CLEAR(self);
    weir_trainer_options_free(options);
    recipe_release(&r);
    return (PyObject *)self;
}

static void trainer_dealloc(trainer_object *self)
{
    weir_trainer_free(self->trainer);
    Py_XDECREF(self->contents);
    free_object(&self->base);
}

/* ---- Describing ---------------------------------------------------------------------------- */

static PyObject *trainer_ports(trainer_object *self, PyObject *args)
{
    int list;
    if (!PyArg_ParseTuple(args, "i", &list))
        return NULL;
    size_t count = weir_trainer_port_count(self->trainer, (weir_trainer_list)list);
    PyObject *ports = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; ports && i < count; i++)
        fill_tuple(&ports, i,
                   describe_port(weir_trainer_port(self->trainer, (weir_trainer_list)list, i)));
    return ports;
}

/* `handles` is NULL for the state, or holds references, which it gives up. */
static PyObject *wrap_list(const weir_trainer *trainer, weir_trainer_list list,
                           weir_variable **handles)
{
    size_t count = weir_trainer_port_count(trainer, list);
    PyObject *variables = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; i < count; i++) {
        const weir_declared *port = weir_trainer_port(trainer, list, i);
        weir_variable *handle = handles ? handles[i] : weir_trainer_variable(trainer, port->name);
        if (variables)
            fill_tuple(&variables, i, variable_over(handle, port->dtype, port->rank));
        if (handles)
            weir_variable_release(handle);
    }
    return variables;
}

static PyObject *trainer_state(trainer_object *self, PyObject *Py_UNUSED(args))
{
    return wrap_list(self->trainer, WEIR_TRAINER_STATE, NULL);
}

static PyObject *trainer_graph(trainer_object *self, PyObject *args)
{
    const char *part;
    char *text;
    if (!PyArg_ParseTuple(args, "s", &part))
        return NULL;
    const weir_graph *graph = weir_trainer_graph(self->trainer, part);
    if (!(graph || refuse("a trainer has no part \"%s\"", part)) ||
        !succeeded(weir_graph_print(graph, &text)))
        return NULL;
    PyObject *bytes = PyBytes_FromString(text);
    free(text);
    return bytes;
}

/* ---- Running ------------------------------------------------------------------------------- */

/* One call, between the two tuples of Variables that it reads and writes. */
typedef struct call {
    weir_variable **inputs, **outputs;
    size_t input_count, output_count;
    PyObject *written;
    weir_pool *pool;
    PyThreadState *thread;
    weir_run *run;
} call;

/* On success the GIL is given up until `end_call`. */
static bool begin_call(trainer_object *self, PyObject *read, PyObject *written, call *c)
{
    *c = (call){.written = written};
    if ((c->inputs = handles_of(read)) && (!written || (c->outputs = handles_of(written))) &&
        wait_for_room(INFINITY) && pool_refresh(&self->place)) {
        c->input_count = (size_t)PyTuple_Size(read);
        c->output_count = written ? (size_t)PyTuple_Size(written) : 0;
        c->pool = self->place.pool;
        c->thread = PyEval_SaveThread();
        return true;
    }
    PyMem_Free((void *)c->inputs);
    PyMem_Free((void *)c->outputs);
    return false;
}

static bool end_call(call *c, weir_status status)
{
    PyEval_RestoreThread(c->thread);
    if (c->run)
        count_until_finished(c->run);
    weir_run_release(c->run);
    for (size_t i = 0; !status && i < c->output_count; i++)
        forget_type(PyTuple_GetItem(c->written, (Py_ssize_t)i));
    PyMem_Free((void *)c->inputs);
    PyMem_Free((void *)c->outputs);
    return succeeded(status);
}

static PyObject *update(trainer_object *self, PyObject *args,
                        __typeof__(weir_trainer_step) *function)
{
    PyObject *read, *loss;
    double rate;
    call c;
    if (!PyArg_ParseTuple(args, "O!dO!", &PyTuple_Type, &read, &rate, &PyTuple_Type, &loss) ||
        !begin_call(self, read, loss, &c))
        return NULL;
    weir_status status = function(c.pool, self->trainer, c.inputs, c.input_count, rate,
                                  c.output_count ? c.outputs[0] : NULL, &c.run);
    return end_call(&c, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *trainer_step(trainer_object *self, PyObject *args)
{
    return update(self, args, weir_trainer_step);
}

static PyObject *trainer_apply(trainer_object *self, PyObject *args)
{
    return update(self, args, weir_trainer_apply);
}

static PyObject *trainer_gradients(trainer_object *self, PyObject *args)
{
    PyObject *batch, *gradients = NULL;
    long long replica;
    const char *device;
    call c;
    if (!PyArg_ParseTuple(args, "O!Lz", &PyTuple_Type, &batch, &replica, &device))
        return NULL;
    size_t count = weir_trainer_port_count(self->trainer, WEIR_TRAINER_GRADIENTS);
    weir_variable **handles = PyMem_Calloc(count, sizeof(void *));
    if (!handles)
        return PyErr_NoMemory();
    if (begin_call(self, batch, NULL, &c) &&
        end_call(&c, weir_trainer_gradients(c.pool, self->trainer, c.inputs, c.input_count, replica,
                                            device, handles, count, &c.run)))
        gradients = wrap_list(self->trainer, WEIR_TRAINER_GRADIENTS, handles);
    PyMem_Free((void *)handles);
    return gradients;
}

static PyObject *trainer_predict(trainer_object *self, PyObject *args)
{
    PyObject *read, *written;
    call c;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &read, &PyTuple_Type, &written) ||
        !begin_call(self, read, written, &c))
        return NULL;
    weir_status status = weir_trainer_predict(c.pool, self->trainer, c.inputs, c.input_count,
                                              c.outputs, c.output_count, &c.run);
    return end_call(&c, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *trainer_recover(trainer_object *self, PyObject *Py_UNUSED(args))
{
    bool is_done = wait_for_room(INFINITY) && succeeded(weir_trainer_recover(self->trainer));
    return is_done ? Py_NewRef(Py_None) : NULL;
}

/* ---- Files --------------------------------------------------------------------------------- */

typedef struct trainer_saving {
    weir_trainer *trainer;
    const char *path, **metadata;
    weir_run *run;
} trainer_saving;

static weir_status try_to_save(void *context, int64_t nanoseconds)
{
    trainer_saving *s = context;
    return weir_trainer_save(s->trainer, s->path, s->metadata, nanoseconds, &s->run);
}

static PyObject *trainer_save(trainer_object *self, PyObject *args)
{
    trainer_saving s = {.trainer = self->trainer};
    PyObject *metadata, *result = NULL;
    weir_status status;
    if (PyArg_ParseTuple(args, "yO!", &s.path, &PyTuple_Type, &metadata) &&
        (s.metadata = strings_of(metadata)) && keep_trying(try_to_save, &s, INFINITY, &status))
        result = run_adopt(status, s.run, 0);
    PyMem_Free((void *)s.metadata);
    return result;
}

static PyObject *trainer_restore(trainer_object *self, PyObject *capsule)
{
    const weir_checkpoint *checkpoint = checkpoint_of(capsule);
    weir_run *run;
    if (!checkpoint || !wait_for_room(INFINITY))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_trainer_restore(self->trainer, checkpoint, &run);
    PyEval_RestoreThread(thread);
    return run_adopt(status, run, 0);
}

static PyObject *trainer_export(trainer_object *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_status status = weir_trainer_export(self->trainer, path);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

#define METHOD(name) {#name, AS_METHOD(trainer_##name), METH_VARARGS, NULL}

bool add_trainers(PyObject *module)
{
    static PyMethodDef methods[] = {METHOD(ports),
                                    METHOD(state),
                                    METHOD(graph),
                                    METHOD(step),
                                    METHOD(gradients),
                                    METHOD(apply),
                                    METHOD(predict),
                                    METHOD(recover),
                                    METHOD(save),
                                    METHOD(export),
                                    {"restore", AS_METHOD(trainer_restore), METH_O, NULL},
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, trainer_new}, {Py_tp_dealloc, trainer_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Trainer", sizeof(trainer_object), 0, 0, slots};
    return add_type(module, &spec);
}
