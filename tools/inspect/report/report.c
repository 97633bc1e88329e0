/* Puts an inspection's data into the page, which draws it in the browser. */
#include "tools/inspect/inspection.h"
#include "tools/inspect/report/listings.h"
#include "tools/inspect/report/profiling.h"

#include <stdlib.h>
#include <string.h>

/* The files of page/ and dagre, joined by tools/cmake/report_page.cmake. Empty without dagre. */
static const unsigned char page[] = {
#include "report_page.inc"
    0};

static const char data_marker[] = "<!-- data -->";

typedef struct request {
    weir_inspection *inspection;
    profiled_call call;
} request;

/* Only a "<" can end a script element or start a comment in it, and JSON has one only in a string,
 * where it can be escaped. */
static void embed_json(buffer *html, const char *id, const char *json)
{
    buffer_printf(html, "<script type=\"application/json\" id=\"%s\">", id);
    for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1) {
        buffer_append(html, json, (size_t)(bracket - json));
        buffer_printf(html, "\\u003c");
    }
    buffer_append(html, json, strlen(json));
    buffer_printf(html, "</script>\n");
}

static weir_status write_report(void *context, buffer *html)
{
    request *r = context;
    const char *text = (const char *)page, *marker = strstr(text, data_marker);
    if (!marker)
        return status_new(WEIR_UNSUPPORTED,
                          "this build of Weir cannot write HTML, since it lacks the layout library "
                          "dagre: run tools/setup, or give CMake -DWEIR_DAGRE=dagre.min.js, and "
                          "build again");

    buffer profile = {.arena = html->arena}, code = profile;
    if (r->call.program)
        TRY(profiling_write(&profile, weir_inspection_model(r->inspection), &r->call));
    TRY(listings_write(&code, r->inspection));
    char *document;
    TRY(weir_inspection_render(r->inspection, NULL, NULL, 0, "json", &document));
    arena_defer(html->arena, free, document);

    buffer_append(html, text, (size_t)(marker - text));
    embed_json(html, "model-data", document);
    embed_json(html, "profile-data", profile.size ? profile.bytes : "null");
    embed_json(html, "code-data", code.bytes);
    buffer_printf(html, "%s", marker + strlen(data_marker));
    return NULL;
}

weir_status weir_inspection_report(weir_inspection *inspection, weir_pool *pool,
                                   weir_program *program, weir_tensor *const *inputs,
                                   size_t input_count, char **out_html)
{
    if (!out_html)
        return missing_argument("out_html");
    *out_html = NULL;
    if (!inspection)
        return missing_argument("inspection");
    return write_text(write_report, &(request){inspection, {pool, program, inputs, input_count}},
                      out_html);
}
