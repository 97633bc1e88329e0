/* Runs that take less time than handing them to another thread would. Their submitter does them at
 * once, without a seat. */
#ifndef WEIR_RUNTIME_BRIEF_H
#define WEIR_RUNTIME_BRIEF_H

#include "runtime/workspace.h"

/* If the prepared plan is a whole brief run, has its program remember the inputs' sizes. */
void brief_consider(const plan_state *plan);

/* Whether a run with the sizes of these inputs was brief. */
bool brief_is_known(const weir_run *run);

/* Does all of such a run but its `finish`. */
weir_status brief_run(weir_run *run);

#endif
