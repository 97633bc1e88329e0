/* Makes the C library fail, for Weir's own calls alone: the linker sends those through calls.c. */
#ifndef WEIR_TESTS_FAULTS_CALLS_H
#define WEIR_TESTS_FAULTS_CALLS_H

#include "runtime/base/base.h"

/* A place in the code that makes a call which can fail. */
typedef struct call_site {
    const void *address;
    const char *function;
    int64_t count; /* of its calls since calls_watch */
} call_site;

typedef struct fault {
    const void *address;
    int64_t turn;    /* which of that site's calls fails, from 0 */
    bool is_lasting; /* every later call that needs the same resource fails too */
} fault;

/* Starts counting afresh. With a zeroed fault nothing fails. */
void calls_watch(fault planned);

/* Stops counting and failing, and tells whether the fault had struck. */
bool calls_relent(void);

/* Those that were met since calls_watch, in the order of their first calls. Returns how many. */
enum { MOST_CALL_SITES = 512 };
size_t calls_list_sites(call_site out_sites[MOST_CALL_SITES]);

/* How many pages Weir has mapped and not unmapped. */
int64_t calls_mapped_pages(void);

#endif
