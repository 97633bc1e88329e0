/* Reports finished runs to Python.
 *
 * A worker that took the GIL could stall the pool, or outlive the interpreter. So it only lists its
 * run here, with the reference that has kept the inputs alive, for a daemon thread to take. One
 * such thread works at a time. Another stands by, and takes over if a callback blocks, since what
 * that waits for may be the next future in line. */
#include "native.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

atomic_long runs_in_flight;

static _Atomic(run_object *) finished_runs; /* newest first */
static sem_t finished_signal;

/* The GIL guards these. */
static struct settling {
    run_object *taken; /* oldest first */
    int idle_count;    /* of threads, those that are starting included */
    int starting_count;
    bool has_started, is_exiting;
    unsigned long worker; /* the thread whose turn it is, or 0 */
    double last_progress;
} settling;

static void list_finished(void *context, weir_run *Py_UNUSED(run))
{
    run_object *self = context;
    runs_in_flight--;
    self->next_finished = atomic_load(&finished_runs);
    while (!atomic_compare_exchange_weak(&finished_runs, &self->next_finished, self))
        continue;
    sem_post(&finished_signal);
}

static bool has_work(void)
{
    return settling.taken || atomic_load(&finished_runs);
}

static run_object *take_oldest(void)
{
    run_object *newest = settling.taken ? NULL : atomic_exchange(&finished_runs, NULL);
    for (run_object *r = newest, *older; r; r = older) {
        older = r->next_finished;
        r->next_finished = settling.taken;
        settling.taken = r;
    }
    run_object *oldest = settling.taken;
    if (oldest)
        settling.taken = oldest->next_finished;
    return oldest;
}

static void settle(run_object *self)
{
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

static void wait_for_turn(void)
{
    for (;;) {
        bool is_waiting = has_work();
        if (is_waiting && (!settling.worker || now() - settling.last_progress > PATIENCE_SECONDS))
            return;
        PyThreadState *thread = PyEval_SaveThread();
        if (is_waiting) {
            nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        } else {
            sem_wait(&finished_signal);
            while (sem_trywait(&finished_signal) == 0)
                continue;
        }
        PyEval_RestoreThread(thread);
    }
}

static bool start_thread(void);

static PyObject *settle_while_needed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    unsigned long self = PyThread_get_thread_ident();
    settling.starting_count--;
    for (;;) {
        wait_for_turn();
        settling.worker = self;
        settling.last_progress = now();
        if (--settling.idle_count == 0 && !settling.is_exiting && !start_thread())
            PyErr_Clear();
        for (run_object *r; settling.worker == self && (r = take_oldest());) {
            if (has_work()) /* We may have used up its signal, and are about to risk blocking. */
                sem_post(&finished_signal);
            settling.last_progress = now();
            settle(r);
        }
        if (settling.worker == self)
            settling.worker = 0;
        if (settling.idle_count >= 2)
            Py_RETURN_NONE;
        settling.idle_count++;
    }
}

static bool start_thread(void)
{
    static PyMethodDef body = {"settle_while_needed", settle_while_needed, METH_NOARGS, NULL};
    settling.idle_count++; /* before the call, which may let another thread in */
    settling.starting_count++;
    PyObject *started =
        call_python("_thread", "start_new_thread", "(N())", PyCFunction_New(&body, NULL));
    settling.idle_count -= !started;
    settling.starting_count -= !started;
    Py_XDECREF(started);
    return started;
}

/* In Python 3.11.2, a thread that first runs as the interpreter finalises uses freed memory. */
static void await_starting_threads(void)
{
    while (settling.starting_count > 0) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        PyEval_RestoreThread(thread);
    }
}

static PyObject *begin_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    settling.is_exiting = true;
    await_starting_threads();
    Py_RETURN_NONE;
}

bool start_settling(void)
{
    if (settling.has_started || !Py_IsInitialized())
        return true;
    settling.has_started = true;
    settling.has_started = start_thread();
    if (settling.is_exiting)
        await_starting_threads();
    return settling.has_started;
}

void settle_when_finished(run_object *self)
{
    runs_in_flight++;
    Py_INCREF(&self->base);
    weir_status_free(weir_run_on_finish(self->run, list_finished, self)); /* only a second fails */
}

static void count_finished(void *Py_UNUSED(context), weir_run *Py_UNUSED(run))
{
    runs_in_flight--;
}

void count_until_finished(weir_run *run)
{
    runs_in_flight++;
    weir_status_free(weir_run_on_finish(run, count_finished, NULL));
}

/* The parent's callbacks are the parent's to call. Their futures settle themselves when touched. */
static void reset_in_child(void)
{
    runs_in_flight = 0;
    finished_runs = NULL;
    settling = (struct settling){0};
    sem_init(&finished_signal, 0, 0);
}

bool add_settling(void)
{
    static PyMethodDef at_exit = {"begin_exit", begin_exit, METH_NOARGS, NULL};
    reset_in_child();
    if (pthread_atfork(NULL, NULL, reset_in_child) != 0)
        return PyErr_NoMemory();
    PyObject *handler = call_python("atexit", "register", "(N)", PyCFunction_New(&at_exit, NULL));
    Py_XDECREF(handler);
    return handler;
}
