/* Turns a model's names, which may be any text, into identifiers and comments of a C header. */
#include "codegen/embed/header.h"

#include "codegen/embed/elf.h"
#include "runtime/base/map.h"

#include <string.h>

/* ---- Identifiers -------------------------------------------------------------------------- */

static bool is_letter(char c)
{
    return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z');
}

static bool is_letter_or_digit(char c)
{
    return is_letter(c) || ('0' <= c && c <= '9');
}

/* The runs of letters and digits, joined by single underscores, since C++ reserves double ones. */
static const char *word_from(arena *a, const char *text)
{
    buffer word = {.arena = a};
    for (const char *c = text; *c; c++) {
        if (!is_letter_or_digit(*c))
            continue;
        bool follows_gap = word.size && !is_letter_or_digit(c[-1]);
        if (word.size + follows_gap >= MAX_WORD_LENGTH)
            break;
        buffer_printf(&word, "%s%c", follows_gap ? "_" : "", *c);
    }
    return buffer_text(&word);
}

static bool is_taken_by_weir(const char *name)
{
    return strcmp(name, "weir") == 0 || strncmp(name, "weir_", strlen("weir_")) == 0;
}

weir_status header_check_name(const char *name)
{
    bool is_valid = is_letter(name[0]) && strlen(name) <= MAX_WORD_LENGTH;
    for (const char *c = name; *c && is_valid; c++)
        is_valid = is_letter_or_digit(*c) || (*c == '_' && is_letter_or_digit(c[1]));
    if (!is_valid)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the name \"%s\" cannot start a C identifier: it must be a letter, then "
                          "letters and digits with single underscores between them, %d at most",
                          name, MAX_WORD_LENGTH);
    if (is_taken_by_weir(name))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the name \"%s\" could clash with Weir's own, which start with weir_",
                          name);
    return NULL;
}

const char *header_name_from(arena *a, const char *text)
{
    const char *word = word_from(a, text);
    if (is_letter(word[0]) && !is_taken_by_weir(word))
        return word;
    return word_from(a, arena_printf(a, "model_%s", word));
}

static bool claim(arena *a, map *taken, const char *word)
{
    if (map_get(taken, word, strlen(word)))
        return false;
    map_put(a, taken, word, strlen(word), word);
    return true;
}

/* A different word for each port. A name that is already a word keeps it. Another name becomes
 * one, and gets its index added if that word could be read as another port's. */
static const char **choose_words(arena *a, const executable *e, const format_port *ports,
                                 size_t count)
{
    const char **words = ARENA_ARRAY(a, const char *, count);
    bool *is_exact = ARENA_ARRAY(a, bool, count);
    map taken = {0}, wanted = {0}, contested = {0};
    claim(a, &taken, "count");
    for (size_t i = 0; i < count; i++) {
        const char *name = e->strings + ports[i].name;
        words[i] = word_from(a, name);
        is_exact[i] = *name && strcmp(words[i], name) == 0 && claim(a, &taken, name);
        if (!claim(a, &wanted, words[i]))
            claim(a, &contested, words[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i];
        if (is_exact[i] ||
            (*word && !map_get(&contested, word, strlen(word)) && claim(a, &taken, word)))
            continue;
        do
            word = arena_printf(a, "%s%s%zu", word, *word ? "_" : "", i);
        while (map_get(&wanted, word, strlen(word)) || !claim(a, &taken, word));
        words[i] = word;
    }
    return words;
}

/* ---- Text --------------------------------------------------------------------------------- */

/* As within a string literal, in ASCII, with no trigraph and nothing that opens or ends a
 * comment. */
static void put_escaped(buffer *out, const char *text)
{
    for (const char *c = text; *c; c++) {
        bool follows_star = c > text && c[-1] == '*', follows_question = c > text && c[-1] == '?';
        if (*c == '"' || *c == '\\' || (*c == '?' && follows_question))
            buffer_printf(out, "\\%c", *c);
        else if (*c < ' ' || *c > '~' || (*c == '/' && (follows_star || c[1] == '*')))
            buffer_printf(out, "\\%03o", (unsigned)(unsigned char)*c);
        else
            buffer_append(out, c, 1);
    }
}

static void put_port_comment(buffer *out, const executable *e, const format_port *port)
{
    buffer_printf(out, "/* \"");
    put_escaped(out, e->strings + port->name);
    buffer_printf(out, "\": %s[", weir_dtype_name((weir_dtype)port->dtype));
    for (uint32_t axis = 0; axis < port->dims.count; axis++) {
        buffer_printf(out, "%s", axis ? ", " : "");
        put_escaped(out, e->strings + e->dims[port->dims.first + axis].name);
    }
    buffer_printf(out, "] */");
}

static void put_ports(buffer *out, const char *name, const char *side, const executable *e,
                      const format_port *ports, size_t count)
{
    const char **words = choose_words(out->arena, e, ports, count);
    buffer_printf(out, "/* The index of each %s. */\nenum {\n", side);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "    %s_%s_%s = %zu, ", name, side, words[i], i);
        put_port_comment(out, e, &ports[i]);
        buffer_printf(out, "\n");
    }
    buffer_printf(out, "    %s_%s_count = %zu\n};\n\n", name, side, count);
}

buffer header_write(arena *a, const char *name, const executable *e)
{
    buffer out = {.arena = a};
    buffer_printf(&out,
                  HEADER_MARK " Compiling the model again replaces this file. */\n"
                              "#ifndef WEIR_MODEL_%s\n"
                              "#define WEIR_MODEL_%s\n\n"
                              "#include <weir/runtime.h>\n\n"
                              "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
                  name, name);
    put_ports(&out, name, "input", e, e->inputs, e->rows[FORMAT_INPUTS]);
    put_ports(&out, name, "output", e, e->outputs, e->rows[FORMAT_OUTPUTS]);

    const char *bytes = arena_printf(a, "%s" EMBED_BYTES_SUFFIX, name);
    const char *size = arena_printf(a, "%s" EMBED_SIZE_SUFFIX, name);
    buffer_printf(&out,
                  "/* The bytes of the model's `.weir` file. */\n"
                  "extern const void *const %s;\n"
                  "extern const size_t %s;\n\n"
                  "/* Loads the model, without copying its weights. The caller releases "
                  "*out_program. */\n"
                  "static inline weir_status %s_load(weir_program **out_program)\n"
                  "{\n"
                  "    return weir_program_load_memory(%s, %s, out_program);\n"
                  "}\n\n"
                  "#ifdef __cplusplus\n}\n#endif\n\n"
                  "#endif\n",
                  bytes, size, name, bytes, size);
    return out;
}
