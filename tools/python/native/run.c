/* Runs programs without the GIL, keeps waits interruptible, and reports finished runs to Python. */
#include "native.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

/* About the longest that Ctrl-C goes unanswered. */
static const double PATIENCE_SECONDS = 0.05;

typedef struct run_object run_object;
struct run_object {
    PyObject base;
    weir_run *run;
    program_object *program;
    inputs in; /* until the run is seen to have ended */
    PyObject *on_finish;
    run_object *next_finished;
};

static PyTypeObject *run_type;
static unsigned long main_thread; /* the only one on which Python handles signals */
static long runs_in_flight;       /* on all pools; the GIL guards it */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* ---- The settling thread ------------------------------------------------------------------- */

/* A worker that took the GIL could stall the pool, or outlive the interpreter. So it only lists
 * its run here, with the reference that has kept the inputs alive, for a daemon thread to take. */
static _Atomic(run_object *) finished_runs;
static sem_t finished_signal;
static bool has_settling_thread;

static void list_finished(void *context, weir_run *Py_UNUSED(run))
{
    run_object *self = context;
    self->next_finished = atomic_load(&finished_runs);
    while (!atomic_compare_exchange_weak(&finished_runs, &self->next_finished, self))
        continue;
    sem_post(&finished_signal);
}

static run_object *take_finished_oldest_first(void)
{
    run_object *oldest = NULL;
    for (run_object *r = atomic_exchange(&finished_runs, NULL), *older; r; r = older) {
        older = r->next_finished;
        r->next_finished = oldest;
        oldest = r;
    }
    return oldest;
}

static void settle(run_object *self)
{
    runs_in_flight--;
    inputs_release(&self->in);
    if (self->on_finish) {
        PyObject *result = PyObject_CallFunctionObjArgs(self->on_finish, self, NULL);
        if (!result)
            PyErr_WriteUnraisable(self->on_finish);
        Py_XDECREF(result);
        Py_CLEAR(self->on_finish);
    }
    Py_DECREF(&self->base);
}

static _Noreturn PyObject *settle_for_ever(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    for (;;) {
        PyThreadState *thread = PyEval_SaveThread();
        while (!atomic_load(&finished_runs))
            sem_wait(&finished_signal);
        PyEval_RestoreThread(thread);
        for (run_object *r = take_finished_oldest_first(), *next; r; r = next) {
            next = r->next_finished;
            settle(r);
        }
    }
}

static bool start_settling_thread(void)
{
    static PyMethodDef body = {"settle_for_ever", settle_for_ever, METH_NOARGS, NULL};
    if (has_settling_thread)
        return true;
    has_settling_thread = true; /* before the call, which may let another thread in */
    PyObject *started =
        call_python("_thread", "start_new_thread", "(N())", PyCFunction_New(&body, NULL));
    has_settling_thread = started;
    Py_XDECREF(started);
    return has_settling_thread;
}

/* Keeps the run, and so its inputs, alive until it has ended. */
static void settle_when_finished(run_object *self)
{
    runs_in_flight++;
    Py_INCREF(&self->base);
    weir_status_free(weir_run_on_finish(self->run, list_finished, self)); /* only a second fails */
}

static void reset_in_child(void)
{
    main_thread = PyThread_get_thread_ident();
    runs_in_flight = 0;
    has_settling_thread = false;
    sem_init(&finished_signal, 0, 0);
}

/* ---- Runs in the background ---------------------------------------------------------------- */

static run_object *submit(program_object *p, inputs *in)
{
    run_object *self = (run_object *)PyType_GenericAlloc(run_type, 0);
    if (!self) {
        inputs_release(in);
        return NULL;
    }
    self->program = (program_object *)Py_NewRef(&p->base);
    self->in = *in;
    if (succeeded(weir_submit(p->pool, p->program, in->tensors, in->count, &self->run)))
        return self;
    Py_DECREF(&self->base);
    return NULL;
}

static void run_dealloc(run_object *self)
{
    weir_run_release(self->run);
    inputs_release(&self->in);
    Py_XDECREF(self->on_finish);
    Py_DECREF(&self->program->base);
    free_object(&self->base);
}

typedef enum { ENDED, TIMED_OUT, INTERRUPTED } wait_result;

static wait_result wait_for(const run_object *self, double seconds)
{
    double deadline = now() + seconds;
    double longest = PyThread_get_thread_ident() == main_thread ? PATIENCE_SECONDS : 3600;
    for (;;) {
        double slice = fmin(fmax(deadline - now(), 0), longest);
        PyThreadState *thread = PyEval_SaveThread();
        weir_status status = weir_run_wait_for(self->run, (int64_t)(slice * 1e9));
        PyEval_RestoreThread(thread);
        bool has_ended = weir_status_code(status) != WEIR_TIMED_OUT;
        weir_status_free(status);
        if (has_ended || slice < longest)
            return has_ended ? ENDED : TIMED_OUT;
        if (PyErr_CheckSignals() < 0)
            return INTERRUPTED;
    }
}

static PyObject *run_wait(run_object *self, PyObject *timeout)
{
    double seconds = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    wait_result result = PyErr_Occurred() ? INTERRUPTED : wait_for(self, seconds);
    if (result == ENDED)
        inputs_release(&self->in);
    return result == INTERRUPTED ? NULL : PyBool_FromLong(result == ENDED);
}

static PyObject *run_outputs(run_object *self, PyObject *Py_UNUSED(args))
{
    if (!succeeded(weir_run_wait_for(self->run, 0)))
        return NULL;
    weir_tensor **outputs = PyMem_Calloc(self->program->output_count, sizeof(weir_tensor *));
    if (!outputs)
        return PyErr_NoMemory();
    for (size_t i = 0; i < self->program->output_count; i++)
        outputs[i] = weir_run_output(self->run, i);
    PyObject *arrays = arrays_over(self->program, outputs);
    PyMem_Free((void *)outputs);
    return arrays;
}

PyObject *run_later(program_object *p, inputs *in, PyObject *on_finish)
{
    if (!start_settling_thread()) {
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
        runs_in_flight++;
        PyThreadState *thread = PyEval_SaveThread();
        double start = now();
        weir_status status =
            weir_call(p->pool, p->program, in->tensors, in->count, outputs, p->output_count);
        *out_seconds = now() - start;
        PyEval_RestoreThread(thread);
        runs_in_flight--;
        arrays = succeeded(status) ? arrays_over(p, outputs) : NULL;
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
    start_settling_thread();
    settle_when_finished(run);
    PyErr_Restore(type, value, traceback);
}

static PyObject *run_interruptibly(program_object *p, inputs *in, double *out_seconds)
{
    double start = now();
    run_object *run = submit(p, in);
    if (!run)
        return NULL;
    PyObject *arrays = NULL;
    if (wait_for(run, INFINITY) == ENDED) {
        *out_seconds = now() - start;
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
    size_t bytes = weir_tensor_byte_count(tensor);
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
    if (PyThread_get_thread_ident() != main_thread)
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
                                    {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, run_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weir._native.Run", sizeof(run_object), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    reset_in_child();
    if (pthread_atfork(NULL, NULL, reset_in_child) != 0)
        return PyErr_NoMemory();

    PyObject *thread = call_python("threading", "main_thread", "()");
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (ident)
        main_thread = PyLong_AsUnsignedLong(ident);
    Py_XDECREF(ident);
    Py_XDECREF(thread);
    return !PyErr_Occurred() && (run_type = add_type(module, &spec));
}
