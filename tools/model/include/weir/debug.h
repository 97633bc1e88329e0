/* Finds the node of a model at which a run first goes wrong. */
#ifndef WEIR_DEBUG_H
#define WEIR_DEBUG_H

#include <weir/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a search found. It does not depend on the model, and any number of threads may read it. */
typedef struct weir_diagnosis weir_diagnosis;

/* Later releases may add faults. */
typedef enum weir_fault {
    WEIR_FAULT_NONE = 0,
    WEIR_FAULT_ERROR = 1,     /* the node fails the run, or its compile */
    WEIR_FAULT_NAN = 2,       /* it makes a NaN that reaches an output */
    WEIR_FAULT_REFERENCE = 3, /* its value departs from a reference */
    WEIR_FAULT_EVALUATOR = 4, /* its compiled value departs from the evaluator's */
    WEIR_FAULT_FUSION = 5,    /* it is right alone, but not when compiled with those before it */
} weir_fault;

/* Runs the model on `feeds`, as weir_model_call does, and then checks each node by itself against
 * the evaluator and against any of `references`, which are named as taps are. Custom operators are
 * called several times. The caller frees *out_diagnosis.
 *
 * An element may be off by `scale_tol` times its tensor's largest magnitude. A negative one asks
 * for the default, which suits the types, and also passes whatever rounding can explain.
 *
 * Errors: a fault of the model is a diagnosis, not a failure. WEIR_INVALID_ARGUMENT if the feeds do
 *   not fit, or if there are references and none names a tensor. */
WEIR_API weir_status weir_model_debug(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                                      size_t feed_count, const weir_feed *references,
                                      size_t reference_count, double scale_tol,
                                      weir_diagnosis **out_diagnosis);

/* Its texts go with it. */
WEIR_API void weir_diagnosis_free(weir_diagnosis *diagnosis);

/* The first fault that was found, or WEIR_FAULT_NONE. */
WEIR_API weir_fault weir_diagnosis_fault(const weir_diagnosis *diagnosis);

/* The source node, as errors and profiles name it, and its tensor that is wrong. Either is empty if
 * there is none. All texts live as long as the diagnosis. */
WEIR_API const char *weir_diagnosis_origin(const weir_diagnosis *diagnosis);
WEIR_API const char *weir_diagnosis_tensor(const weir_diagnosis *diagnosis);

/* Lines for people, in which the model's names are escaped. Their wording may change. */
WEIR_API const char *weir_diagnosis_text(const weir_diagnosis *diagnosis);

/* Makes `folder`, with the faulty nodes as IR text and a data set on which `weir test` shows the
 * fault. It may replace an earlier case, but nothing else.
 *
 * Errors: WEIR_INVALID_ARGUMENT if there is no fault, or none that a part of the model shows. */
WEIR_API weir_status weir_diagnosis_cut(const weir_diagnosis *diagnosis, const char *folder);

#ifdef __cplusplus
}
#endif

#endif
