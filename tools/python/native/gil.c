/* Lets a worker take the GIL, whatever a fork or an exit is doing meanwhile. */
#include "gil.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* ---- Forks --------------------------------------------------------------------------------- */

/* Making a thread state takes a lock of the interpreter's without the GIL, and Python 3.11 hangs in
 * a child that inherits it held. So a fork waits for that step, but not for long: under tracemalloc
 * the step needs the GIL, which the forking thread has. */
enum { FORK_PATIENCE_MILLISECONDS = 1000 };

static PyInterpreterState *interpreter;
static atomic_long forking, making_state;

static void sleep_a_millisecond(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void begin_fork(void)
{
    forking++;
    for (int waited = 0; making_state && waited < FORK_PATIENCE_MILLISECONDS; waited++)
        sleep_a_millisecond();
}

static void end_fork(void)
{
    forking--;
}

static bool make_thread_state(void)
{
    /* Sequentially consistent: either this sees the fork, or the fork sees the count. */
    for (making_state++; forking; making_state++) {
        making_state--;
        while (forking)
            sleep_a_millisecond();
    }
    bool is_made = PyThreadState_New(interpreter);
    making_state--;
    return is_made;
}

/* As PyGILState_Ensure. */
static PyGILState_STATE take_gil(void)
{
    bool is_new = !PyGILState_GetThisThreadState() && make_thread_state();
    PyGILState_STATE state = PyGILState_Ensure();
    if (is_new) /* This drops the count that making it gave, so the last release deletes it. */
        PyGILState_Release(PyGILState_LOCKED);
    return state;
}

/* ---- The end of the interpreter ------------------------------------------------------------ */

/* A thread that asks for the GIL once the interpreter is gone crashes. So an exit handler closes
 * the way in, and lets those already past it get their thread states. Those that do not then return
 * in time end as daemon threads do. */
enum { GRACE_MILLISECONDS = 1000 };

static atomic_bool is_closed;
static atomic_long arriving, inside;
static _Thread_local long own_depth;

bool enter_python(PyGILState_STATE *out_state)
{
    /* Sequentially consistent: either this sees the flag, or the handler sees the count. */
    atomic_fetch_add(&arriving, 1);
    bool is_open = !atomic_load(&is_closed);
    if (is_open) {
        *out_state = take_gil();
        own_depth++;
        atomic_fetch_add(&inside, 1);
    }
    atomic_fetch_sub(&arriving, 1);
    return is_open;
}

void leave_python(PyGILState_STATE state)
{
    PyGILState_Release(state);
    own_depth--;
    atomic_fetch_sub(&inside, 1);
}

static PyObject *close_at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    atomic_store(&is_closed, true);
    PyThreadState *thread = PyEval_SaveThread();
    for (int waited = 0;
         atomic_load(&arriving) || (atomic_load(&inside) && waited < GRACE_MILLISECONDS); waited++)
        sleep_a_millisecond();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static void reset_in_child(void)
{
    atomic_store(&forking, 0);
    atomic_store(&making_state, 0);
    atomic_store(&arriving, 0);
    atomic_store(&inside, own_depth);
}

bool watch_forks_and_exit(void)
{
    static PyMethodDef closer = {"close_at_exit", close_at_exit, METH_NOARGS, NULL};
    interpreter = PyInterpreterState_Get();
    if (pthread_atfork(begin_fork, end_fork, reset_in_child) != 0)
        return PyErr_NoMemory();
    PyObject *handler = call_python("atexit", "register", "(N)", PyCFunction_New(&closer, NULL));
    Py_XDECREF(handler);
    return handler;
}
