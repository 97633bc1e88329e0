/* Compiling, for the files that make programs. */
#ifndef WEIR_PYTHON_MODEL_H
#define WEIR_PYTHON_MODEL_H

#include "native.h"

#include <weir/inspect.h>

/* `settings` is a weir._program.Settings. The caller frees *out_options, even after a failure. */
bool make_options(PyObject *settings, weir_options **out_options);

/* A model's source and options, from what weir._model.Recipe gives as its arguments. */
typedef struct recipe {
    PyObject *source; /* borrowed bytes: a path, or the model itself */
    int is_path;
    const char *bytes;
    size_t size;
    weir_options *options;
    weir_import_options *settings;
} recipe;

/* The caller releases *out_recipe, even after a failure. */
bool recipe_take(PyObject *args, recipe *out_recipe);
void recipe_release(recipe *r);

PyObject *describe_port(const weir_declared *port);

bool add_models(PyObject *module);
bool add_trainers(PyObject *module);

/* ---- inspection.c -------------------------------------------------------------------------- */

typedef struct inspection_object {
    PyObject base;
    weir_inspection *inspection;
    PyObject *source; /* the bytes or the graph that it reads */
} inspection_object;

bool add_inspections(PyObject *module);

#endif
