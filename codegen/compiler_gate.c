/* A fork waits until no thread is in LLVM or NVRTC.
 *
 * An exit would destroy LLVM's static objects under the threads that use them. Where LLVM is linked
 * into Weir, their destructors are never registered, so compiles simply go on. Those of a shared
 * library cannot be stopped, so there the exit waits as a fork does, then lets no one back in. */
#include "codegen/compiler_gate.h"

#include "runtime/base/clock.h"
#include "runtime/base/fork.h"
#include "runtime/base/gate.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_GRACE_NS = 1000000000, EXIT_POLL_US = 10000 };

static gate compiler_gate;
static _Thread_local bool is_inside; /* as it may be when a signal handler forks or exits */

/* ---- Fork --------------------------------------------------------------------------------- */

static void close_gate(void)
{
    gate_close(&compiler_gate, is_inside, INT64_MAX);
}

static void open_gate(void)
{
    gate_open(&compiler_gate);
}

static void reset_gate(void)
{
    gate_reset(&compiler_gate, is_inside);
}

/* ---- Exit --------------------------------------------------------------------------------- */

static bool is_immortal;
static atomic_word has_library, visits;
static atomic_word exit_time; /* 0 until then */

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are the linker's and the C library's. */
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library);
int __wrap___cxa_atexit(void (*destroy)(void *), void *object, void *library);

/* tools/cmake/llvm.cmake sends a static LLVM's destructors here. */
int __wrap___cxa_atexit(__attribute__((unused)) void (*destroy)(void *),
                        __attribute__((unused)) void *object, __attribute__((unused)) void *library)
{
    if (!is_immortal) /* so only LLVM's constructors write it, as the library is loaded */
        is_immortal = true;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void seal_gate(void)
{
    if ((is_immortal && !sync_load(&has_library)) || sync_load(&exit_time))
        return;
    close_gate();
    sync_store(&exit_time, (uint64_t)host_nanoseconds());
    open_gate();
}

static void seal_gate_as_main_thread_ends(__attribute__((unused)) void *nothing)
{
    seal_gate();
}

/* Exit handlers run newest first, and LLVM adds its own as it first needs each object. Only a
 * thread-local destructor runs before them all, and only the main thread's means an exit. So for
 * an exit from another thread, the handler is added again after 1, 2, 4, 8... visits. */
static void stay_ahead_of_destructors(void)
{
    uint64_t count = sync_add(&visits, 1);
    if ((count & (count - 1)) == 0)
        atexit(seal_gate);
}

void compiler_note_library(void)
{
    if (sync_replace(&has_library, 0, 1))
        sync_store(&visits, 0);
}

/* The process is usually gone before this returns, so that no thread reports a failure on the way
 * out. It must return, since an exit handler may be joining the thread. */
static weir_status refuse_after_exit(void)
{
    while (host_nanoseconds() - (int64_t)sync_load(&exit_time) < EXIT_GRACE_NS)
        usleep(EXIT_POLL_US);
    return status_new(WEIR_UNSUPPORTED, "cannot compile while the process exits");
}

AT_LOAD static void add_handlers(void)
{
    /* Those inside need malloc, so an allocator's own handler must lock it after ours has waited.
     * Handlers run newest first, and an allocator adds its own when it is first used. */
    void *volatile first_use = malloc(1);
    free(first_use);
    pthread_atfork(close_gate, open_gate, reset_gate);
    if (gettid() == getpid())
        __cxa_thread_atexit_impl(seal_gate_as_main_thread_ends, NULL, (void *)&__dso_handle);
}

/* ---- Passing ------------------------------------------------------------------------------ */

weir_status compiler_enter(void)
{
    gate_enter(&compiler_gate);
    is_inside = true;
    if (!sync_load(&exit_time))
        return NULL;
    compiler_leave();
    return refuse_after_exit();
}

void compiler_leave(void)
{
    stay_ahead_of_destructors(); /* inside, since it takes a lock that a child's exit needs */
    is_inside = false;
    gate_leave(&compiler_gate);
}
