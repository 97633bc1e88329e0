/* The built-in `determinant`: Gaussian elimination with partial pivoting. */
#include "runtime/operators/builtin.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Brings the largest element of column `k` up to the diagonal. True if that swapped two rows. */
static bool raise_pivot(double *a, int64_t n, int64_t k)
{
    int64_t best = k;
    for (int64_t i = k + 1; i < n; i++)
        if (fabs(a[i * n + k]) > fabs(a[best * n + k]) || isnan(a[i * n + k]))
            best = i;
    for (int64_t j = k; j < n; j++) {
        double raised = a[best * n + j];
        a[best * n + j] = a[k * n + j];
        a[k * n + j] = raised;
    }
    return best != k;
}

/* The product's exponent is kept apart, so that only the result can overflow. */
static double eliminate(double *a, int64_t n)
{
    double fraction = 1;
    int64_t exponent = 0;
    for (int64_t k = 0; k < n; k++) {
        fraction = raise_pivot(a, n, k) ? -fraction : fraction;
        const double *top = a + k * n;
        int of_pivot = 0, of_product = 0;
        fraction = frexp(fraction * frexp(top[k], &of_pivot), &of_product);
        exponent += of_pivot + of_product;
        for (int64_t i = k + 1; i < n && top[k] != 0; i++) {
            double *row = a + i * n, factor = row[k] / top[k];
            for (int64_t j = k + 1; j < n; j++)
                row[j] -= factor * top[j];
        }
    }
    return fraction == 0 ? 0 : ldexp(fraction, (int)clamp_i64(exponent, INT16_MIN, INT16_MAX));
}

weir_status builtin_determinant(const weir_invocation *call)
{
    const weir_array *x = &call->inputs[0];
    int64_t n = x->dims[0] ? x->dims[1] : 0;
    size_t bytes = (size_t)(n * n) * sizeof(double);
    double *work = malloc(bytes + 1), *results = call->outputs[0].data;
    if (!work)
        return status_out_of_memory();
    for (int64_t i = 0; i < x->dims[0]; i++)
        results[i] = eliminate(memcpy(work, (const double *)x->data + i * n * n, bytes), n);
    free(work);
    return NULL;
}
