/* Gathers the generated code that a report has room and time for. */
#ifndef WEIR_TOOLS_INSPECT_REPORT_LISTINGS_H
#define WEIR_TOOLS_INSPECT_REPORT_LISTINGS_H

#include "runtime/base/buffer.h"

#include <weir/inspect.h>

/* Appends a JSON object with a member for each stage that is code, which has texts by kernel. */
weir_status listings_write(buffer *json, weir_inspection *inspection);

#endif
