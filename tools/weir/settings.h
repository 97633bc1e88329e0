/* Turns --pin, --shape, --expose, --tap and --params into options for the importer. */
#ifndef WEIR_TOOLS_WEIR_SETTINGS_H
#define WEIR_TOOLS_WEIR_SETTINGS_H

#include "tools/weir/arguments.h"

#include <weir/import.h>

/* The first of those flags that was given, or NULL. */
const char *settings_first_flag(const arguments *args);

/* For the model in `file`. The arena frees *out_options. */
weir_status settings_make(arena *a, const arguments *args, const char *file,
                          weir_import_options **out_options);

#endif
