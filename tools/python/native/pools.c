/* Chooses each program's pool. The GIL guards all of this. */
#include "native.h"

#include <pthread.h>

static unsigned long epoch = 1; /* rises whenever a program's pool may have to change */
static unsigned long override_epoch;
static int override; /* from weir.set_threads, or 0 */
static int compile_threads;

/* One pool for each thread count. None is ever released, since an idle one costs nothing and a
 * daemon thread may be using it as the interpreter exits. */
static bool find_pool(int thread_count, weir_pool **out_pool)
{
    static struct known_pool {
        struct known_pool *next;
        weir_pool *pool;
    } *pools;
    if (thread_count == 0 || thread_count == weir_pool_thread_count(NULL)) {
        *out_pool = NULL;
        return true;
    }

    struct known_pool *known = pools;
    while (known && weir_pool_thread_count(known->pool) != thread_count)
        known = known->next;
    if (!known) {
        if (!(known = PyMem_Malloc(sizeof *known)))
            return PyErr_NoMemory();
        if (!succeeded(weir_pool_create(thread_count, &known->pool))) {
            PyMem_Free(known);
            return false;
        }
        known->next = pools;
        pools = known;
    }
    *out_pool = known->pool;
    return true;
}

bool pool_refresh(program_object *p)
{
    if (p->resolved == epoch)
        return true;
    if (!p->born)
        p->born = epoch;
    bool is_overridden = override && (p->born < override_epoch || p->threads == 0);
    if (!find_pool(is_overridden ? override : p->threads, &p->pool))
        return false;
    p->resolved = epoch;
    return true;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *argument)
{
    int count;
    weir_pool *pool;
    if (!PyArg_Parse(argument, "i", &count) || !find_pool(count, &pool))
        return NULL;
    override = count;
    override_epoch = ++epoch;
    Py_RETURN_NONE;
}

static PyObject *set_compile_threads(PyObject *Py_UNUSED(module), PyObject *argument)
{
    return PyArg_Parse(argument, "i", &compile_threads) ? Py_NewRef(Py_None) : NULL;
}

int compile_thread_count(void)
{
    return compile_threads;
}

/* The default pool may have another size there, and so no longer stand for an equal count. */
static void reset_in_child(void)
{
    epoch++;
}

bool add_pools(PyObject *module)
{
    static PyMethodDef functions[] = {{"set_threads", set_threads, METH_O, NULL},
                                      {"set_compile_threads", set_compile_threads, METH_O, NULL},
                                      {0}};
    if (pthread_atfork(NULL, NULL, reset_in_child) != 0)
        return PyErr_NoMemory();
    return PyModule_AddFunctions(module, functions) == 0;
}
