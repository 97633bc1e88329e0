/* Writes an inspection as one HTML page that needs no other file. This header is in libweir. */
#ifndef WEIR_REPORT_H
#define WEIR_REPORT_H

#include <weir/inspect.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the page of docs/report.md. It is UTF-8, and the caller frees *out_html with free().
 *
 * Unless `program` is NULL, this also runs it on `pool` for about a second, measures the host's
 * limits, and adds the profile to the page. The program must be the inspected model compiled with
 * the same options, and the inputs must have the inspection's sizes.
 *
 * Errors: WEIR_UNSUPPORTED if Weir was built without dagre. WEIR_INVALID_ARGUMENT if the program or
 *   inputs do not match the inspection, or a trace is recording. Any error of a run. */
WEIR_API weir_status weir_report(weir_inspection *inspection, weir_pool *pool,
                                 weir_program *program, weir_tensor *const *inputs,
                                 size_t input_count, char **out_html);

#ifdef __cplusplus
}
#endif

#endif
