/* Runs a use of Weir once for each call of the C library that it makes, with that call failing.
 *
 * A step may fail only after the fault has struck, and only for that cause. It is then tried again,
 * with the same objects, and must work. Either way the results must be those of a run without
 * faults, and no descriptor, mapping, thread, file or (under AddressSanitizer) byte may be left. */
#ifndef WEIR_TESTS_FAULTS_SCENARIO_H
#define WEIR_TESTS_FAULTS_SCENARIO_H

#include "runtime/base/status.h"

typedef struct scenario {
    const char *name;
    void (*play)(void);
    int64_t sample;    /* how many calls fail at each place in the code, unless all are asked for */
    bool is_first_use; /* each run has a new process, which has yet to set anything up */
    bool joins_its_threads; /* it never uses the shared pool */
} scenario;

/* In a child process. The first call at each place is among the `sample`, and so is the last. */
bool scenario_survives(const scenario *s, int64_t sample);

#define STEP(call) \
    do {           \
    } while (step_must_repeat(call, #call))
bool step_must_repeat(weir_status status, const char *call);

/* Results, which are compared with those of the run without faults. */
void note_bytes(const void *bytes, size_t size);
void note_text(const char *text);
void note_tensor(const weir_tensor *tensor);

/* Removes the file too. */
void note_file(const char *path);

#endif
