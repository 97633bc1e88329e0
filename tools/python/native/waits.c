/* Waits without the GIL, and in slices, so that Ctrl-C is answered. */
#include "native.h"

#include <pthread.h>
#include <time.h>

static unsigned long main_thread;

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool is_main_thread(void)
{
    return PyThread_get_thread_ident() == main_thread;
}

bool seconds_of(PyObject *timeout, double *out_seconds)
{
    *out_seconds = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    return !PyErr_Occurred();
}

bool keep_trying(weir_status (*attempt)(void *context, int64_t nanoseconds), void *context,
                 double seconds, weir_status *out_status)
{
    double deadline = now() + seconds;
    bool hears_signals = is_main_thread();
    PyThreadState *thread = PyEval_SaveThread();
    for (;;) {
        double slice = fmin(fmax(deadline - now(), 0), PATIENCE_SECONDS);
        *out_status = attempt(context, (int64_t)(slice * 1e9));
        if (weir_status_code(*out_status) != WEIR_TIMED_OUT || slice < PATIENCE_SECONDS)
            break;
        weir_status_free(*out_status);
        if (hears_signals) {
            PyEval_RestoreThread(thread);
            if (PyErr_CheckSignals() < 0)
                return false;
            thread = PyEval_SaveThread();
        }
    }
    PyEval_RestoreThread(thread);
    return true;
}

static weir_status sleep_for_room(void *Py_UNUSED(context), int64_t nanoseconds)
{
    return weir_wait_for_room(nanoseconds);
}

bool wait_for_room(double seconds)
{
    weir_status status = weir_wait_for_room(0);
    if (!status)
        return true;
    weir_status_free(status);
    return keep_trying(sleep_for_room, NULL, seconds, &status) && succeeded(status);
}

static void reset_in_child(void)
{
    main_thread = PyThread_get_thread_ident();
}

bool add_waits(void)
{
    if (pthread_atfork(NULL, NULL, reset_in_child) != 0)
        return PyErr_NoMemory();
    PyObject *thread = call_python("threading", "main_thread", "()");
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (ident)
        main_thread = PyLong_AsUnsignedLong(ident);
    Py_XDECREF(ident);
    Py_XDECREF(thread);
    return !PyErr_Occurred();
}
