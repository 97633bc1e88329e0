/* The table of built-in functions, and the check of their operands. */
#include "runtime/operators/builtin.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

/* Asking the kernel each time leaves no state for a fork to duplicate. */
static weir_status builtin_seed(const weir_invocation *call)
{
    while (getrandom(call->outputs[0].data, sizeof(uint64_t), 0) < 0)
        if (errno != EINTR)
            return status_from_errno(errno, "cannot get a random seed");
    return NULL;
}

static weir_status builtin_ticket(const weir_invocation *call)
{
    *(uint64_t *)call->outputs[0].data =
        call->ticket_count ? sync_add(call->ticket_count, 1) - 1 : 0;
    return NULL;
}

static const builtin builtins[] = {
    {"determinant", "dbnn>db", builtin_determinant, BUILTIN_PURE},
    {"list_boxes", "fbn4 fbcn fbg f f l>lk3 l", builtin_list_boxes, BUILTIN_PURE},
    {"rank_boxes", "fbn4 fbcn fbg f f l>lbck", builtin_rank_boxes, BUILTIN_PURE},
    {"seed", ">u", builtin_seed, BUILTIN_FRESH},
    {"sort", "Tbn b>lbk", builtin_sort, BUILTIN_PURE},
    {"ticket", ">u", builtin_ticket, BUILTIN_SHARED},
    {"unique", "Tnw b>ln ln ln l", builtin_unique, BUILTIN_PURE},
};

weir_status builtin_find(const char *name, const builtin **out_builtin)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        *out_builtin = &builtins[i];
        if (!strcmp(builtins[i].name, name))
            return NULL;
    }
    return status_new(WEIR_UNSUPPORTED, "Weir %s has no built-in function \"%s\"", weir_version(),
                      name);
}

static bool has_type(const weir_array *a, char letter)
{
    return letter == 'T' || a->dtype == (letter == 'f'   ? WEIR_F32
                                         : letter == 'd' ? WEIR_F64
                                         : letter == 'l' ? WEIR_I64
                                         : letter == 'u' ? WEIR_U64
                                                         : WEIR_BOOL);
}

/* `sizes` holds 1 + the size of each letter that has been met. */
static bool operands_fit(const char *words, const weir_array *operands, size_t count,
                         int64_t *sizes)
{
    for (const weir_array *a = operands; a < operands + count; a++) {
        size_t length = strcspn(words, " >");
        if (length != (size_t)a->rank + 1 || !has_type(a, words[0]))
            return false;
        for (int axis = 0; axis < a->rank; axis++) {
            char letter = words[1 + axis];
            if (letter >= 'a' && !sizes[letter - 'a'])
                sizes[letter - 'a'] = a->dims[axis] + 1;
            if (a->dims[axis] != (letter >= 'a' ? sizes[letter - 'a'] - 1 : letter - '0'))
                return false;
        }
        words += length + (words[length] == ' ');
    }
    return !*words || *words == '>';
}

weir_status builtin_run(const builtin *function, const weir_invocation *call)
{
    int64_t sizes['z' - 'a' + 1] = {0};
    const char *words = function->signature;
    if (call->attribute_count || !operands_fit(words, call->inputs, call->input_count, sizes) ||
        !operands_fit(strchr(words, '>') + 1, call->outputs, call->output_count, sizes))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "these are not the operands and results of the built-in function \"%s\"",
                          function->name);
    return function->compute(call);
}
