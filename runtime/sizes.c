/* Interprets the instructions that compute sizes, and words the failures of checks. */
#include "runtime/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

weir_status status_origin(weir_status status, const executable *e, uint32_t origin)
{
    return e->strings[origin] ? status_context(status, "in %s", e->strings + origin) : status;
}

weir_status sizes_refuse(int64_t size, const char *what)
{
    if (size < 0)
        return status_new(WEIR_INVALID_ARGUMENT, "these inputs make %s negative: %" PRId64, what,
                          size);
    return status_new(WEIR_UNSUPPORTED, "these inputs make %s %" PRId64 "; the limit is 2^48", what,
                      size);
}

/* Returns whether the result overflowed. */
static bool divide(int64_t a, int64_t b, bool wants_remainder, int64_t *out_result)
{
    *out_result = 0;
    if (b == 0 || b == -1) /* INT64_MIN / -1 would trap. */
        return !wants_remainder && __builtin_mul_overflow(a, b, out_result);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *out_result = wants_remainder ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return false;
}

/* Returns whether the result overflowed. */
static bool execute(const format_instruction *instruction, int64_t *registers)
{
    int64_t a = registers[instruction->a], b = registers[instruction->b];
    int64_t *result = &registers[instruction->result];
    switch ((format_opcode)instruction->opcode) {
    case FORMAT_ADD:
        return __builtin_add_overflow(a, b, result);
    case FORMAT_MUL:
        return __builtin_mul_overflow(a, b, result);
    case FORMAT_DIV:
    case FORMAT_MOD:
        return divide(a, b, instruction->opcode == FORMAT_MOD, result);
    case FORMAT_MIN:
        *result = min_i64(a, b);
        break;
    case FORMAT_MAX:
        *result = max_i64(a, b);
        break;
    case FORMAT_IF_ZERO:
        *result = a == 0 ? b : registers[instruction->c];
        break;
    case FORMAT_IF_NEGATIVE:
        *result = a < 0 ? b : registers[instruction->c];
        break;
    }
    return false;
}

static weir_status explain(const executable *e, const format_check *check, int64_t a, int64_t b)
{
    enum { MOST_GROWTH = 7 }; /* Three characters become at most twenty. */
    const char *pattern = e->strings + check->message;
    size_t size = strlen(pattern) * MOST_GROWTH + 1, length = 0;
    char *text = calloc(size, 1);
    if (!text)
        return status_out_of_memory();
    while (*pattern) {
        if (strncmp(pattern, "{a}", 3) == 0 || strncmp(pattern, "{b}", 3) == 0) {
            int64_t value = pattern[1] == 'a' ? a : b;
            length += (size_t)snprintf(text + length, size - length, "%" PRId64, value);
            pattern += 3;
        } else {
            text[length++] = *pattern++;
        }
    }
    weir_status status = status_new(WEIR_INVALID_ARGUMENT, "%s", text);
    free(text);
    return status_origin(status, e, check->origin);
}

weir_status sizes_compute(const executable *e, const format_plan *plan, int64_t *registers)
{
    bool has_overflowed = false;
    for (uint32_t i = 0; i < plan->instructions.count; i++)
        has_overflowed |= execute(&e->instructions[plan->instructions.first + i], registers);

    for (uint32_t i = 0; i < plan->checks.count; i++) {
        const format_check *check = &e->checks[plan->checks.first + i];
        int64_t a = registers[check->a], b = registers[check->b];
        if (check->relation == FORMAT_EQUAL ? a != b : a > b)
            return explain(e, check, a, b);
    }
    return has_overflowed
               ? status_new(WEIR_UNSUPPORTED, "these inputs make a size overflow 64 bits")
               : NULL;
}
