/* Runs programs without the GIL, and gives Python a handle on runs in the background. */
#include "native.h"

static PyTypeObject *run_type;

/* ---- Runs in the background ---------------------------------------------------------------- */

PyObject *run_adopt(weir_status status, weir_run *run, size_t output_count)
{
    run_object *self = succeeded(status) ? (run_object *)PyType_GenericAlloc(run_type, 0) : NULL;
    if (!self) {
        weir_run_release(run);
        return NULL;
    }
    self->run = run;
    self->output_count = output_count;
    return &self->base;
}

static bool start(run_object *self)
{
    const program_object *p = self->program;
    const inputs *in = &self->in;
    if (in->out && !(self->targets = targets_take(p, in)))
        return false;
    if (in->has_variables)
        return enqueue_run(p, in, self->targets, &self->run);
    return wait_for_room(INFINITY) &&
           succeeded(weir_submit(p->pool, p->program, in->tensors, in->count, &self->run));
}

static run_object *submit(program_object *p, inputs *in)
{
    run_object *self = (run_object *)PyType_GenericAlloc(run_type, 0);
    if (!self) {
        inputs_release(in);
        return NULL;
    }
    self->program = (program_object *)Py_NewRef(&p->base);
    self->output_count = p->output_count;
    self->in = *in;
    if (start(self))
        return self;
    Py_DECREF(&self->base);
    return NULL;
}

static void run_dealloc(run_object *self)
{
    weir_run_release(self->run);
    inputs_release(&self->in);
    Py_XDECREF(self->targets);
    Py_XDECREF(self->on_finish);
    Py_XDECREF((PyObject *)self->program);
    free_object(&self->base);
}

static bool has_ended(const run_object *self)
{
    weir_status status = weir_run_wait_for(self->run, 0);
    bool is_over = weir_status_code(status) != WEIR_TIMED_OUT;
    weir_status_free(status);
    return is_over;
}

static weir_status sleep_on_run(void *context, int64_t nanoseconds)
{
    const run_object *self = context;
    return atomic_load(&self->is_given_up) ? NULL : weir_run_wait_for(self->run, nanoseconds);
}

typedef enum { ENDED, UNFINISHED, RAISED } wait_result;

/* A caller with nothing else to attend to lends a hand. */
static wait_result wait_for(run_object *self, double seconds, bool works)
{
    weir_status status;
    if (works) {
        PyThreadState *thread = PyEval_SaveThread();
        status = weir_run_wait(self->run);
        PyEval_RestoreThread(thread);
    } else if (!keep_trying(sleep_on_run, self, seconds, &status)) {
        return RAISED;
    }
    bool is_over = has_ended(self);
    if (!is_over && weir_status_code(status) != WEIR_TIMED_OUT)
        return succeeded(status) ? UNFINISHED : RAISED; /* A custom operator may not wait. */
    weir_status_free(status);
    return is_over ? ENDED : UNFINISHED;
}

static PyObject *run_wait(run_object *self, PyObject *timeout)
{
    double seconds;
    wait_result result = seconds_of(timeout, &seconds) ? wait_for(self, seconds, false) : RAISED;
    if (result == ENDED)
        inputs_release(&self->in);
    return result == RAISED ? NULL : PyBool_FromLong(result == ENDED);
}

static PyObject *run_cancel(run_object *self, PyObject *Py_UNUSED(args))
{
    if (has_ended(self))
        Py_RETURN_FALSE;
    weir_run_cancel(self->run);
    Py_RETURN_TRUE;
}

static PyObject *run_give_up(run_object *self, PyObject *Py_UNUSED(args))
{
    atomic_store(&self->is_given_up, true);
    Py_RETURN_NONE;
}

static PyObject *run_has_effects(run_object *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->targets || !self->program);
}

static PyObject *run_outputs(run_object *self, PyObject *Py_UNUSED(args))
{
    if (!succeeded(weir_run_wait_for(self->run, 0)))
        return NULL;
    if (!self->program) {
        PyObject *values = PyTuple_New((Py_ssize_t)self->output_count);
        for (size_t i = 0; values && i < self->output_count; i++)
            fill_tuple(&values, i, array_over(weir_run_output(self->run, i), NULL, true));
        return values;
    }
    weir_tensor **outputs = PyMem_Calloc(self->output_count, sizeof(weir_tensor *));
    if (!outputs)
        return PyErr_NoMemory();
    for (size_t i = 0; i < self->output_count; i++)
        outputs[i] = weir_run_output(self->run, i);
    PyObject *arrays = arrays_over(self->program, outputs, self->targets);
    PyMem_Free((void *)outputs);
    return arrays;
}

PyObject *run_later(program_object *p, inputs *in, PyObject *on_finish)
{
    if (!start_settling()) {
        inputs_release(in);
        return NULL;
    }
    run_object *self = submit(p, in);
    if (self) {
        self->on_finish = Py_NewRef(on_finish);
        settle_when_finished(self);
    }
    return (PyObject *)self;
}

/* ---- Runs that the caller waits for -------------------------------------------------------- */

/* The fastest way, in which the caller computes and so cannot be interrupted. */
static PyObject *run_here(program_object *p, inputs *in, double *out_seconds)
{
    weir_tensor **outputs = PyMem_Calloc(p->output_count, sizeof(weir_tensor *));
    PyObject *arrays = NULL;
    if (outputs) {
        weir_pool *pool = p->pool;
        runs_in_flight++;
        PyThreadState *thread = PyEval_SaveThread();
        double began = now();
        weir_status status =
            weir_call(pool, p->program, in->tensors, in->count, outputs, p->output_count);
        *out_seconds = now() - began;
        PyEval_RestoreThread(thread);
        runs_in_flight--;
        arrays = succeeded(status) ? arrays_over(p, outputs, NULL) : NULL;
        for (size_t i = 0; i < p->output_count; i++)
            weir_tensor_release(outputs[i]);
    }
    PyMem_Free((void *)outputs);
    inputs_release(in);
    return outputs ? arrays : PyErr_NoMemory();
}

/* Without a thread to settle it, the run is merely never freed. */
static void abandon(run_object *run)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    weir_run_cancel(run->run);
    start_settling();
    settle_when_finished(run);
    PyErr_Restore(type, value, traceback);
}

static PyObject *run_interruptibly(program_object *p, inputs *in, double *out_seconds)
{
    double began = now();
    run_object *run = submit(p, in);
    if (!run)
        return NULL;
    PyObject *arrays = NULL;
    if (wait_for(run, INFINITY, !is_main_thread()) == ENDED) {
        *out_seconds = now() - began;
        arrays = run_outputs(run, NULL);
    } else {
        abandon(run);
    }
    Py_DECREF(&run->base);
    return arrays;
}

/* A lone integer may be a loop's count, or a size. */
static double count_in(const weir_tensor *tensor)
{
    const void *data = weir_tensor_data(tensor);
    size_t bytes = is_gpu(weir_tensor_device(tensor)) ? 0 : weir_tensor_byte_count(tensor);
    if (weir_tensor_dtype(tensor) == WEIR_I64 && bytes == sizeof(int64_t))
        return fabs((double)*(const int64_t *)data);
    if (weir_tensor_dtype(tensor) == WEIR_I32 && bytes == sizeof(int32_t))
        return fabs((double)*(const int32_t *)data);
    return 0;
}

static void note_size(double *last, double size, double *growth)
{
    if (size > *last)
        *growth *= size / *last;
    *last = size;
}

/* Assumes that the work grows at most as the square of each size, and notes the sizes. */
static double longest_likely(program_object *p, const inputs *in)
{
    double growth = 1, *last = p->last.sizes;
    for (size_t i = 0; i < in->count; i++) {
        const weir_tensor *tensor = in->tensors[i];
        int rank = weir_tensor_rank(tensor);
        if (rank != weir_port_rank(weir_program_input(p->program, i)))
            return INFINITY;
        for (int axis = 0; axis < rank; axis++)
            note_size(last++, (double)weir_tensor_dims(tensor)[axis], &growth);
        note_size(last++, count_in(tensor), &growth);
    }
    return p->last.seconds * growth * growth;
}

/* Handing a run to a worker costs two wake-ups: nothing to a long run, but much to a short one. */
PyObject *run_now(program_object *p, inputs *in)
{
    double seconds = INFINITY;
    if (in->has_variables)
        return run_interruptibly(p, in, &seconds);
    if (!is_main_thread())
        return run_here(p, in, &seconds);
    bool may_queue = runs_in_flight && runs_in_flight >= weir_pool_thread_count(p->pool);
    bool is_short = longest_likely(p, in) < PATIENCE_SECONDS && !may_queue;
    PyObject *arrays = is_short ? run_here(p, in, &seconds) : run_interruptibly(p, in, &seconds);
    p->last.seconds = arrays ? seconds : INFINITY;
    return arrays;
}

bool add_runs(PyObject *module)
{
    static PyMethodDef methods[] = {{"wait", AS_METHOD(run_wait), METH_O, NULL},
                                    {"outputs", AS_METHOD(run_outputs), METH_NOARGS, NULL},
                                    {"cancel", AS_METHOD(run_cancel), METH_NOARGS, NULL},
                                    {"give_up", AS_METHOD(run_give_up), METH_NOARGS, NULL},
                                    {0}};
    static PyGetSetDef properties[] = {{"has_effects", (getter)run_has_effects, NULL, NULL, NULL},
                                       {0}};
    static PyType_Slot slots[] = {
        {Py_tp_getset, properties}, {Py_tp_dealloc, run_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Run", sizeof(run_object), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    run_type = add_type(module, &spec);
    return run_type;
}
