/* Keeps operators in a list that only grows, by one atomic update of its head. So there is no lock
 * for a fork to strand, and nothing is freed under a reader. */
#include "runtime/operators/registry.h"

#include "runtime/base/fork.h"
#include "runtime/base/gate.h"
#include "runtime/base/resident.h"
#include "runtime/operators/builtin.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    weir_operator op;
    struct entry *older;
    char strings[];
} entry;

static atomic_pointer newest;

const weir_operator *registry_find(const char *domain, const char *name)
{
    for (const entry *e = sync_load_pointer_acquire(&newest); e; e = e->older)
        if (!strcmp(e->op.name, name) && !strcmp(e->op.domain, domain))
            return &e->op;
    return NULL;
}

weir_status registry_require(const char *domain, const char *name, const weir_operator **out_op)
{
    *out_op = registry_find(domain, name);
    if (*out_op)
        return NULL;
    return status_new(WEIR_UNSUPPORTED,
                      "no operator \"%s\" of domain \"%s\" is registered; load its plug-in, or "
                      "register it, first",
                      name, domain);
}

static weir_status check(const weir_operator *op)
{
    if (!op || !op->version)
        return status_new(WEIR_INVALID_ARGUMENT, "%s",
                          op ? "an operator's version must be WEIR_OPERATOR_VERSION"
                             : "the operator is NULL");
    if (op->version > WEIR_OPERATOR_VERSION || op->flags & ~WEIR_OPERATOR_KEEPS_INPUTS)
        return status_new(WEIR_UNSUPPORTED, "an operator was built for a newer Weir than %s",
                          weir_version());
    if (!op->domain || !op->name || !op->name[0])
        return status_new(WEIR_INVALID_ARGUMENT, "an operator needs a domain and a name");
    if (!strcmp(op->domain, BUILTIN_DOMAIN))
        return status_new(WEIR_INVALID_ARGUMENT, "operator \"%s\" is in Weir's own domain, \"%s\"",
                          op->name, op->domain);
    if (!op->shape_rule || !op->compute)
        return status_new(WEIR_INVALID_ARGUMENT, "operator \"%s\" has no %s", op->name,
                          op->compute ? "shape rule" : "function to compute it");
    return NULL;
}

static bool is_registered(const weir_operator *op)
{
    const weir_operator *known = registry_find(op->domain, op->name);
    return known && known->flags == op->flags && known->shape_rule == op->shape_rule &&
           known->compute == op->compute && known->context == op->context;
}

/* Puts a copy at the front of a list that no other thread sees yet. */
static weir_status prepend(entry **list, const weir_operator *op)
{
    TRY(check(op));
    if (!*list && is_registered(op))
        return NULL;
    size_t domain_size = strlen(op->domain) + 1, name_size = strlen(op->name) + 1;
    entry *e = malloc(sizeof *e + domain_size + name_size);
    if (!e)
        return status_out_of_memory();
    *e = (entry){*op, *list};
    e->op.domain = memcpy(e->strings, op->domain, domain_size);
    e->op.name = memcpy(e->strings + domain_size, op->name, name_size);
    *list = e;
    return NULL;
}

static void publish(entry *list)
{
    if (!list)
        return;
    entry *last = list;
    while (last->older)
        last = last->older;
    do /* The replacement releases the entries to registry_find. */
        last->older = sync_load_pointer(&newest);
    while (!sync_replace_pointer(&newest, last->older, list));
}

weir_status weir_operator_register(const weir_operator *op)
{
    entry *list = NULL;
    TRY(prepend(&list, op));
    publish(list);
    return NULL;
}

/* ---- Plug-ins ----------------------------------------------------------------------------- */

/* A child that was forked in the middle of a dlopen can load no library. A plug-in's constructors
 * are the host's code, and might be waiting for the thread that forks, so its patience is limited.
 */
enum { FORK_PATIENCE_NS = 1000000000 };
static gate loader_gate;
static _Thread_local uint32_t own_loads;

static void close_gate(void)
{
    gate_close(&loader_gate, own_loads, FORK_PATIENCE_NS);
}

static void open_gate(void)
{
    gate_open(&loader_gate);
}

static void reset_gate(void)
{
    gate_reset(&loader_gate, own_loads);
}

AT_LOAD static void add_fork_handlers(void)
{
    pthread_atfork(close_gate, open_gate, reset_gate);
}

static weir_status register_plugin(void *library)
{
    enum { MOST_OPERATORS = 1 << 16 };
    const weir_operator *(*get)(size_t) =
        (const weir_operator *(*)(size_t))dlsym(library, "weir_plugin_operator");
    if (!get)
        return status_new(WEIR_BAD_FILE, "not a plug-in: it does not export weir_plugin_operator");
    entry *list = NULL;
    weir_status status = NULL;
    const weir_operator *op;
    for (size_t i = 0; !status && (op = get(i)); i++)
        status = i < MOST_OPERATORS
                     ? prepend(&list, op)
                     : status_new(WEIR_BAD_FILE, "weir_plugin_operator never gives NULL");
    for (entry *older; status && list; list = older) {
        older = list->older;
        free(list);
    }
    publish(list);
    return status;
}

static weir_status load_plugin(const char *path)
{
    library_opener *open_library = resident_find_dlopen();
    if (!open_library)
        return status_new(WEIR_UNSUPPORTED, "a static program cannot load the plug-in %s", path);
    /* An absolute path is never searched for, nor mistaken for one in an earlier folder. */
    char *absolute = realpath(path, NULL);
    if (!absolute)
        return status_from_errno(errno, "cannot open %s", path);
    void *library = open_library(absolute, RTLD_NOW | RTLD_LOCAL);
    free(absolute);
    if (!library)
        return status_new(WEIR_BAD_FILE, "cannot load the plug-in %s", dlerror());
    weir_status status = register_plugin(library);
    if (status)
        dlclose(library);
    return status_context(status, "in %s", path);
}

weir_status weir_operators_load(const char *path)
{
    if (!path)
        return status_new(WEIR_INVALID_ARGUMENT, "the path is NULL");
    gate_enter(&loader_gate);
    own_loads++;
    weir_status status = load_plugin(path);
    own_loads--;
    gate_leave(&loader_gate);
    return status;
}
