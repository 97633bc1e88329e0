/* A plug-in with three custom operators, one for each way to size an output. It links nothing:
 *
 *     cc -shared -fPIC plugin.c -o plugin.so
 *     weir run model.onnx --operators plugin.so --inputs in.npz
 */
#include <weir/operator.h>

static int64_t count_of(const weir_array *a)
{
    int64_t count = 1;
    for (int axis = 0; axis < a->rank; axis++)
        count *= a->dims[axis];
    return count;
}

/* ---- Scale: x * factor, in the shape of x -------------------------------------------------- */

static weir_status scale_shape(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *x = weir_get_input(call, 0);
    if (!x || x->dtype != WEIR_F32)
        return weir_fail(call, "the input must be f32");
    weir_set_output(call, 0, WEIR_F32, x->rank, x->dims);
    return NULL;
}

static weir_status scale(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *x = weir_get_input(call, 0);
    float *y = weir_get_output(call, 0)->data, factor = (float)weir_get_real(call, "factor", 1);
    for (int64_t i = 0, count = count_of(x); i < count; i++)
        y[i] = factor * ((const float *)x->data)[i];
    return NULL;
}

/* ---- Steps: the differences of neighbours, whose number follows from that of x ------------- */

static weir_status steps_shape(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *x = weir_get_input(call, 0);
    if (!x || x->dtype != WEIR_F32 || x->rank != 1 || x->dims[0] == 0)
        return weir_fail(call, "the input must be an f32 vector that is not empty");
    weir_set_output(call, 0, WEIR_F32, 1, (int64_t[]){x->dims[0] - 1});
    return NULL;
}

static weir_status steps(weir_invocation *call, void *context)
{
    (void)context;
    const float *x = weir_get_input(call, 0)->data;
    const weir_array *y = weir_get_output(call, 0);
    for (int64_t i = 0; i < y->dims[0]; i++)
        ((float *)y->data)[i] = x[i + 1] - x[i];
    return NULL;
}

/* ---- Positives: the elements above zero, whose number only the data tells ------------------ */

static weir_status positives_shape(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *x = weir_get_input(call, 0);
    if (!x || x->dtype != WEIR_F32)
        return weir_fail(call, "the input must be f32");
    weir_set_output(call, 0, WEIR_F32, 1, (int64_t[]){count_of(x)});
    weir_bound_axis(call, 0, 0);
    return NULL;
}

static weir_status positives(weir_invocation *call, void *context)
{
    (void)context;
    const float *x = weir_get_input(call, 0)->data;
    const weir_array *y = weir_get_output(call, 0);
    int64_t count = 0;
    for (int64_t i = 0; i < y->dims[0]; i++)
        if (x[i] > 0)
            ((float *)y->data)[count++] = x[i];
    weir_shrink_axis(call, 0, 0, count);
    return NULL;
}

const weir_operator *weir_plugin_operator(size_t index)
{
    static const weir_operator operators[] = {
        {WEIR_OPERATOR_VERSION, 0, "example", "Scale", scale_shape, scale, NULL},
        {WEIR_OPERATOR_VERSION, 0, "example", "Steps", steps_shape, steps, NULL},
        {WEIR_OPERATOR_VERSION, 0, "example", "Positives", positives_shape, positives, NULL},
    };
    return index < sizeof operators / sizeof *operators ? &operators[index] : NULL;
}
