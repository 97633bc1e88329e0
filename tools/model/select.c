/* Finds the program for a set of feeds, or has one thread compile it; and runs it. */
#include "codegen/flight.h"
#include "tools/model/variant.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct selection {
    variant variant;
    bool was_cached;
} selection;

/* The last leader may have landed between our search and our taking the lead. */
static weir_status find_or_compile(void *context, weir_program **out_program)
{
    selection *s = context;
    program_table *table = &s->variant.model->programs;
    *out_program = program_table_find(table, s->variant.key);
    if (*out_program)
        return NULL;
    TRY(variant_compile(&s->variant, out_program, &s->was_cached));
    program_table_add(table, s->variant.key, *out_program);
    return NULL;
}

/* A failed import teaches the model what it needs. Needs only grow, so the key soon stays put. */
static weir_status select_program(selection *s, bool is_retry, weir_program **out_program)
{
    variant *v = &s->variant;
    TRY(variant_decide(v, is_retry));
    while (!(*out_program = program_table_find(&v->model->programs, v->key))) {
        program_key tried = v->key;
        char name[80];
        snprintf(name, sizeof name, "model %p %" PRIx64 " %" PRIx64, (void *)v->model, tried.high,
                 tried.low);
        weir_status failure = flight_share(name, find_or_compile, s, out_program);
        if (!failure)
            break;
        weir_status misfit = variant_decide(v, is_retry);
        if (!misfit && program_key_equals(v->key, tried))
            return failure;
        weir_status_free(failure);
        TRY(misfit);
    }
    return NULL;
}

weir_status model_select(weir_model *model, const weir_feed *feeds, size_t feed_count,
                         bool is_retry, weir_program **out_program, bool *out_was_cached)
{
    *out_program = NULL;
    selection s;
    s.was_cached = false;
    weir_status status = variant_begin(model, feeds, feed_count, &s.variant);
    if (!status)
        status = select_program(&s, is_retry, out_program);
    variant_end(&s.variant);
    *out_was_cached = s.was_cached;
    return status;
}

weir_status weir_model_select(weir_model *model, const weir_feed *feeds, size_t feed_count,
                              bool is_retry, weir_program **out_program)
{
    if (!out_program)
        return missing_argument("out_program");
    bool was_cached;
    return model_select(model, feeds, feed_count, is_retry, out_program, &was_cached);
}

/* ---- Running ------------------------------------------------------------------------------ */

static weir_status call(weir_pool *pool, selection *s, weir_tensor **inputs,
                        weir_tensor **out_outputs, size_t output_count)
{
    size_t count;
    TRY(variant_gather_inputs(&s->variant, inputs, &count)); /* so as not to compile in vain */
    weir_status status = NULL;
    do {
        program_key tried = status ? s->variant.key : (program_key){0};
        weir_program *program;
        weir_status failure = select_program(s, status, &program);
        if (!failure && status && program_key_equals(s->variant.key, tried)) {
            weir_program_release(program);
            break;
        }
        weir_status_free(status);
        TRY(failure);
        status = variant_gather_inputs(&s->variant, inputs, &count);
        if (!status)
            status = weir_call(pool, program, inputs, count, out_outputs, output_count);
        weir_program_release(program);
    } while (weir_status_needs_specialising(status));
    return status;
}

weir_status weir_model_call(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                            size_t feed_count, weir_tensor **out_outputs, size_t output_count)
{
    for (size_t i = 0; out_outputs && i < output_count; i++)
        out_outputs[i] = NULL;
    selection s;
    weir_tensor *room[COUNT_OF(s.variant.room)], **inputs = room;
    weir_status status = variant_begin(model, feeds, feed_count, &s.variant);
    if (!status && feed_count > COUNT_OF(room) &&
        !(inputs = (weir_tensor **)calloc(feed_count, sizeof *inputs)))
        status = status_out_of_memory();
    if (!status)
        status = call(pool, &s, inputs, out_outputs, output_count);
    if (inputs != room)
        free((void *)inputs);
    variant_end(&s.variant);
    return status;
}
