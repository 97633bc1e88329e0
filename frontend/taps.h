/* Makes outputs of the tensors that an import's options name. */
#ifndef WEIR_FRONTEND_TAPS_H
#define WEIR_FRONTEND_TAPS_H

#include "frontend/job.h"

/* After the reader. If that did not finish, the taps are only declared, with no type. */
void import_add_taps(import_job *job);

#endif
