/* Keeps Weir's code in memory for as long as its threads may run it. */
#ifndef WEIR_RUNTIME_BASE_RESIDENT_H
#define WEIR_RUNTIME_BASE_RESIDENT_H

/* From now on, dlclose does not unmap the shared object that Weir was linked into. Call it on the
 * host's thread, before making a thread or a thread-local destructor. */
void resident_stay_loaded(void);

/* dlopen, or NULL in a static program. Naming it would make every static link warn. */
typedef void *library_opener(const char *path, int flags);
library_opener *resident_find_dlopen(void);

#endif
