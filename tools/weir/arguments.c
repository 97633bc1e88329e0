/* Parses the command line by the tables of usage.c, and checks that it is complete. */
#include "tools/weir/arguments.h"

#include "codegen/embed/embed.h"
#include "codegen/embed/header.h"
#include "tools/weir/text.h"
#include "tools/weir/usage.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ANY_COMMAND (~0u)
#define USAGE_ERROR(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)

/* ---- Values ------------------------------------------------------------------------------- */

static bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && least <= *out && *out <= most;
}

static bool parse_real(const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end != text && !*end && isfinite(*out) && *out >= 0;
}

static int64_t find_size(const size_list *sizes, const char *name)
{
    for (size_t i = 0; i < sizes->count; i++)
        if (strcmp(sizes->items[i].name, name) == 0)
            return sizes->items[i].size;
    return NOT_GIVEN;
}

int64_t arguments_size(const arguments *args, const char *name)
{
    int64_t fixed = arguments_dim(args, name);
    return fixed != NOT_GIVEN ? fixed : find_size(&args->assumed, name);
}

int64_t arguments_dim(const arguments *args, const char *name)
{
    return find_size(&args->dims, name);
}

static weir_status add_size(arena *a, const flag *f, const char *text, size_list *sizes)
{
    const char *equals = strrchr(text, '=');
    named_size dim;
    if (!equals || equals == text || !parse_integer(equals + 1, 0, INT64_MAX, &dim.size))
        return USAGE_ERROR("%s takes NAME=SIZE, such as batch=1, not %s", f->name,
                           quote_name(a, text));
    dim.name = arena_printf(a, "%.*s", (int)(equals - text), text);
    if (find_size(sizes, dim.name) != NOT_GIVEN)
        return USAGE_ERROR("%s gives %s twice", f->name, quote_name(a, dim.name));
    VEC_PUSH(a, sizes, dim);
    return NULL;
}

static weir_status store(arena *a, const flag *f, const char *value, arguments *args)
{
    void *field = (char *)args + f->field;
    switch (f->kind) {
    case SWITCH:
        *(bool *)field = true;
        break;
    case TEXT:
        *(const char **)field = value;
        break;
    case LIST:
        VEC_PUSH(a, (text_list *)field, value);
        break;
    case INTEGER:
        if (!parse_integer(value, f->least, f->most, field))
            return USAGE_ERROR("%s takes a whole number from %" PRId64 " to %" PRId64 ", not %s",
                               f->name, f->least, f->most, quote_name(a, value));
        break;
    case REAL:
        if (!parse_real(value, field))
            return USAGE_ERROR("%s takes a number that is 0 or more, not %s", f->name,
                               quote_name(a, value));
        break;
    case DIM:
        return add_size(a, f, value, field);
    case VERSUS:
        if (args->versus)
            return USAGE_ERROR("%s is given twice", f->name);
        args->versus = ARENA_COPY(a, arguments, args, 1);
        break;
    }
    return NULL;
}

/* ---- Words -------------------------------------------------------------------------------- */

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

/* The flag that `word` starts with, among those of the commands in `mask`. */
static const flag *find_flag(const char *word, unsigned mask)
{
    size_t length = strcspn(word, "=");
    for (const flag *f = flags; f < flags + flag_count; f++)
        if (f->commands & mask &&
            (text_equals(word, length, f->name) || text_equals(word, length, f->letter)))
            return f;
    return NULL;
}

static weir_status unknown_flag(arena *a, const char *word, command c)
{
    const char *name = arena_printf(a, "%.*s", (int)strcspn(word, "="), word);
    text_list known = {0};
    for (const flag *f = flags; f < flags + flag_count; f++)
        if (applies(f, c))
            VEC_PUSH(a, &known, f->name);
    return USAGE_ERROR("weir%s%s has no option %s%s", c ? " " : "", commands[c].name,
                       quote_name(a, name), suggestion(a, name, known.items, known.count));
}

/* Finds the first word that is neither a flag nor its value. *out_index is 0 if there is none. */
static weir_status find_command(arena *a, int argc, char **argv, arguments *args, int *out_index)
{
    int i = 1;
    for (; i < argc && is_flag(argv[i]); i++) {
        const flag *f = find_flag(argv[i], ANY_COMMAND);
        if (!f)
            return unknown_flag(a, argv[i], COMMAND_NONE);
        i += f->value && !strchr(argv[i], '=');
    }
    if (i >= argc)
        return NULL;
    *out_index = i;

    text_list names = {0};
    for (size_t c = COMMAND_RUN; c < COUNT_OF(commands); c++) {
        if (strcmp(argv[i], commands[c].name) == 0)
            args->command = (command)c;
        VEC_PUSH(a, &names, commands[c].name);
    }
    if (args->command)
        return NULL;
    return USAGE_ERROR("there is no command %s%s", quote_name(a, argv[i]),
                       suggestion(a, argv[i], names.items, names.count));
}

/* After --versus, a flag that says how to compile replaces, for the second model, any before it. */
static bool is_for_second(const flag *f)
{
    const size_t common[] = {offsetof(arguments, help),   offsetof(arguments, version),
                             offsetof(arguments, format), offsetof(arguments, output),
                             offsetof(arguments, versus), offsetof(arguments, plugins)};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        if (f->field == common[i])
            return false;
    return true;
}

/* Reads the flag at argv[*index], and moves the index to its value if that is the next word. */
static weir_status read_flag(arena *a, char **argv, int *index, bool *given, arguments *args)
{
    const char *word = argv[*index];
    const flag *f = find_flag(word, 1u << args->command);
    if (!f)
        return unknown_flag(a, word, args->command);

    const char *value = strchr(word, '=');
    if (value && !f->value)
        return USAGE_ERROR("%s takes no value", f->name);
    if (value)
        value++;
    else if (f->value && argv[*index + 1] && !find_flag(argv[*index + 1], ANY_COMMAND))
        value = argv[++*index];
    else
        value = "";
    if (f->value && !*value)
        return USAGE_ERROR("%s needs a value: %s %s", f->name, f->name, f->value);

    if (args->versus && is_for_second(f)) {
        args = args->versus;
        given += flag_count;
        if (!given[f - flags] && f->kind == LIST)
            *(text_list *)((char *)args + f->field) = (text_list){0};
        if (!given[f - flags] && f->kind == DIM)
            *(size_list *)((char *)args + f->field) = (size_list){0};
    }
    if (given[f - flags] && f->kind < SWITCH)
        return USAGE_ERROR("%s is given twice", f->name);
    given[f - flags] = true;
    return store(a, f, value, args);
}

/* ---- Checks ------------------------------------------------------------------------------- */

/* The extension chooses the format, so that later releases can add others. */
static weir_status check_output(arena *a, const arguments *args)
{
    bool is_compile = args->command == COMMAND_COMPILE;
    if (is_compile && embed_is_linkable(args->output))
        return args->name ? header_check_name(args->name) : NULL;

    const char *extension = commands[args->command].output_extension;
    if (!ends_with(args->output, extension) &&
        !(starts_with(args->output, "/dev/") && !strchr(args->output, '.')))
        return USAGE_ERROR("weir %s writes a %s%s file, so it cannot write %s",
                           commands[args->command].name, extension,
                           is_compile ? ", .o, .a or .so" : "", quote_name(a, args->output));
    if (args->name)
        return USAGE_ERROR("--name is for a .o, .a or .so; a .weir file has no C header");
    return NULL;
}

static weir_status check_cache_action(arena *a, const text_list *words)
{
    static const char *const action = "clear";
    for (size_t i = 0; i < words->count; i++)
        if (i > 0 || strcmp(words->items[i], action) != 0)
            return USAGE_ERROR("weir cache takes one \"%s\" or nothing, not %s", action,
                               quote_name(a, words->items[i]));
    return NULL;
}

/* Settles the format too. */
static weir_status check_view(arena *a, arguments *args)
{
    static const char *const formats[] = {"text", "json", "dot", "html"};
    size_t count = args->command == COMMAND_INSPECT ? COUNT_OF(formats) : 2;
    if (args->radius != NOT_GIVEN && !args->node)
        return USAGE_ERROR("--radius needs --node");
    const char *extension = args->output ? strrchr(args->output, '.') : NULL;
    const char *wanted = args->format ? args->format : extension ? extension + 1 : "";
    for (size_t i = 0; i < count; i++) {
        if (strcmp(wanted, formats[i]) == 0) {
            args->format = formats[i];
            return NULL;
        }
    }
    if (args->format)
        return USAGE_ERROR("--format takes %s, not %s",
                           count == 2 ? "text or json" : "text, json, dot or html",
                           quote_name(a, args->format));
    args->format = "text";
    return NULL;
}

static weir_status check_inspect(arena *a, arguments *args)
{
    TRY(check_view(a, args));
    bool is_html = strcmp(args->format, "html") == 0;
    if (is_html && (args->stage || args->node))
        return USAGE_ERROR("the HTML shows the whole model, so it takes no %s",
                           args->stage ? "--stage" : "--node; open report.html#NAME instead");
    if (args->profile && !is_html)
        return USAGE_ERROR("--profile needs --format html; for a table, use weir bench --profile");
    if (!args->profile && (args->input_files.count || args->input_pairs.count))
        return USAGE_ERROR("inputs are only for --profile");
    return NULL;
}

static weir_status check_diff(arena *a, arguments *args)
{
    if (args->paths.count != 2 && (args->paths.count != 1 || !args->versus))
        return USAGE_ERROR("weir diff needs A and B, or one model and --versus");
    return check_view(a, args);
}

static weir_status check_complete(arena *a, arguments *args)
{
    const char *name = commands[args->command].name;
    if (!args->command)
        return USAGE_ERROR(
            "a command is needed: run, compile, test, bench, inspect, diff, debug or cache");
    if (args->command == COMMAND_CACHE)
        return check_cache_action(a, &args->paths);
    if (args->command == COMMAND_DIFF)
        return check_diff(a, args);
    if (!args->paths.count || (args->command == COMMAND_COMPILE && !args->output))
        return USAGE_ERROR("weir %s needs %s", name, commands[args->command].operands);
    if (args->paths.count > 1 && args->command != COMMAND_TEST)
        return USAGE_ERROR("weir %s takes one model, so %s is one too many%s", name,
                           quote_name(a, args->paths.items[1]),
                           args->command == COMMAND_COMPILE ? "; the output follows -o"
                                                            : "; tensors follow --inputs");

    for (size_t i = 0; i < args->input_pairs.count; i++)
        if (!strchr(args->input_pairs.items[i], '='))
            return USAGE_ERROR("--input takes NAME=FILE, not %s; did you mean --inputs?",
                               quote_name(a, args->input_pairs.items[i]));

    if (args->command == COMMAND_INSPECT)
        return check_inspect(a, args);
    if (args->command == COMMAND_DEBUG)
        return check_view(a, args);
    return args->output ? check_output(a, args) : NULL;
}

weir_status arguments_parse(arena *a, int argc, char **argv, arguments *out)
{
    *out = (arguments){.warmup = NOT_GIVEN,
                       .radius = NOT_GIVEN,
                       .seconds = NOT_GIVEN,
                       .rtol = NOT_GIVEN,
                       .atol = NOT_GIVEN,
                       .scale_tol = NOT_GIVEN};
    if (argc > 1 && strcmp(argv[1], "help") == 0)
        argv[1] = "--help";
    int command_index = 0;
    TRY(find_command(a, argc, argv, out, &command_index));

    bool *given = ARENA_ARRAY(a, bool, 2 * flag_count); /* before --versus, and after it */
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        if (i == command_index)
            continue;
        if (flags_ended || !is_flag(argv[i]))
            VEC_PUSH(a, &out->paths, argv[i]);
        else if (strcmp(argv[i], "--") == 0)
            flags_ended = true;
        else
            TRY(read_flag(a, argv, &i, given, out));
    }
    return out->help || out->version ? NULL : check_complete(a, out);
}
