/* Matches each flag to one of the inputs that the model declares. */
#include "tools/weir/settings.h"

#include "tools/model/releases.h"
#include "tools/weir/literal.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <string.h>

const char *settings_first_flag(const arguments *args)
{
    return args->pins.count      ? "--pin"
           : args->shapes.count  ? "--shape"
           : args->exposed.count ? "--expose"
           : args->taps.count    ? "--tap"
           : args->params        ? "--params"
                                 : NULL;
}

static weir_status read_inputs(arena *a, const char *file, const weir_import_options *options,
                               port_list *out_ports)
{
    if (path_exists(file) && !path_is_regular(file) && !path_is_folder(file))
        return status_new(WEIR_UNSUPPORTED,
                          "--pin, --shape and --expose read the model twice, so %s must be a file",
                          file);
    weir_interface *interface;
    weir_status status = weir_import_with(file, options, NULL, &interface);
    if (!interface)
        return status;
    weir_status_free(status); /* The flags may cure it; if not, it comes again. */
    arena_defer(a, free_interface, interface);
    for (const weir_declared *p; (p = weir_interface_input(interface, out_ports->count));)
        VEC_PUSH(a, out_ports,
                 (port_info){p->name, p->dtype, p->rank, p->dims,
                             p->flags & WEIR_HAS_DEFAULT ? PORT_DEFAULTED : PORT_REQUIRED,
                             p->flags & WEIR_INFERRED});
    return NULL;
}

/* NAME= may be left out if the model has one input that must be given. */
static weir_status split_pair(arena *a, const port_list *ports, const char *flag, const char *pair,
                              const port_info **out_port, const char **out_text)
{
    *out_port = port_of_pair(ports, pair);
    *out_text = *out_port ? pair + strlen((*out_port)->name) + 1 : pair;
    if (*out_port)
        return NULL;
    if (strchr(pair, '='))
        return unknown_port(a, ports, arena_printf(a, "%.*s", (int)strcspn(pair, "="), pair),
                            arena_printf(a, "%s %s", flag, pair));
    size_t count = 0;
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].role == PORT_REQUIRED && !count++)
            *out_port = &ports->items[i];
    if (count == 1)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "the model has %s, so %s must name one: %s NAME=%s",
                      counted(a, count, "input"), flag, flag, pair);
}

static weir_status pin(arena *a, weir_import_options *options, const port_info *p, const char *text)
{
    weir_tensor *tensor;
    if (literal_is_tensor(text))
        TRY(literal_tensor(a, text, p, &tensor));
    else
        TRY(arrays_read_one(a, text, p->name, &tensor));
    return weir_import_options_pin(options, p->name, tensor);
}

static weir_status shape(arena *a, weir_import_options *options, const port_info *p,
                         const char *text)
{
    port_info given;
    TRY(literal_shape(a, text, &given));
    if (given.dtype && given.dtype != p->dtype && !p->is_inferred)
        return status_new(WEIR_INVALID_ARGUMENT, "input %s is %s, and its type cannot change",
                          quote_name(a, p->name), port_type_text(a, p));
    if (given.dtype && p->is_inferred)
        TRY(weir_import_options_set_dtype(options, p->name, given.dtype));
    return weir_import_options_set_shape(options, p->name, given.rank, given.dims);
}

typedef struct applier {
    arena *arena;
    weir_import_options *options;
    port_list ports;
    bool *is_set; /* for each port */
} applier;

static weir_status apply_pairs(applier *ap, const char *flag, const text_list *pairs,
                               weir_status (*apply)(arena *a, weir_import_options *options,
                                                    const port_info *p, const char *text))
{
    arena *a = ap->arena;
    for (size_t i = 0; i < pairs->count; i++) {
        const port_info *p;
        const char *text;
        TRY(split_pair(a, &ap->ports, flag, pairs->items[i], &p, &text));
        weir_status status =
            ap->is_set[p - ap->ports.items]
                ? status_new(WEIR_INVALID_ARGUMENT, "input %s already has a shape or a value",
                             quote_name(a, p->name))
                : apply(a, ap->options, p, text);
        TRY(status_context(status, "in %s %s", flag, pairs->items[i]));
        ap->is_set[p - ap->ports.items] = true;
    }
    return NULL;
}

static weir_status expose(applier *ap, const char *name)
{
    for (size_t i = 0; i < ap->ports.count; i++)
        if (strcmp(ap->ports.items[i].name, name) == 0)
            return weir_import_options_expose(ap->options, name);
    return unknown_port(ap->arena, &ap->ports, name, arena_printf(ap->arena, "--expose %s", name));
}

weir_status settings_make(arena *a, const arguments *args, const char *file,
                          weir_import_options **out_options)
{
    TRY(weir_import_options_create(out_options));
    arena_defer(a, free_import_options, *out_options);
    if (args->params)
        TRY(weir_import_options_set_params(*out_options, args->params));
    for (size_t i = 0; i < args->taps.count; i++)
        TRY(weir_import_options_tap(*out_options, args->taps.items[i]));
    if (!args->pins.count && !args->shapes.count && !args->exposed.count)
        return NULL;

    applier ap = {.arena = a, .options = *out_options};
    TRY(read_inputs(a, file, ap.options, &ap.ports));
    ap.is_set = ARENA_ARRAY(a, bool, ap.ports.count);
    for (size_t i = 0; i < args->exposed.count; i++)
        TRY(expose(&ap, args->exposed.items[i]));
    TRY(apply_pairs(&ap, "--shape", &args->shapes, shape));
    return apply_pairs(&ap, "--pin", &args->pins, pin);
}
