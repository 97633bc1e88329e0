/* Inspects whatever another target is given, since an inspection reads on where an import stops. */
#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <weir/inspect.h>

static weir_status print_views(weir_inspection *inspection)
{
    static const char *const views[][2] = {
        {"summary", "text"}, {"source", "text"}, {"source", "dot"}, {"isolate", "json"},
        {"fusion", "dot"},   {"tasks", "text"},  {"memory", "text"}};
    char *text;
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        TRY(unless_refusal(
            weir_inspection_render(inspection, views[i][0], NULL, 0, views[i][1], &text)));
        free(text);
    }
    return NULL;
}

weir_status try_inspection(const void *bytes, size_t size, const weir_import_options *options,
                           bool was_opened)
{
    weir_inspection *inspection;
    weir_status status = weir_inspect_memory(bytes, size, options, NULL, NULL, 0, &inspection);
    if (status)
        return unless_refusal(status);
    const weir_inspected_model *m = weir_inspection_model(inspection);
    bool agrees =
        was_opened ? !m->blocker_count || m->blockers[0]->node == WEIR_NO_ID : m->blocker_count > 0;
    status = agrees ? print_views(inspection)
                    : status_new(WEIR_INTERNAL, "an inspection disagrees with the import");
    weir_inspection_free(inspection);
    return status;
}
