/* The custom operators of this process. */
#ifndef WEIR_RUNTIME_OPERATORS_REGISTRY_H
#define WEIR_RUNTIME_OPERATORS_REGISTRY_H

#include <weir/operator.h>

/* The latest of that name, which lasts for good; NULL if there is none. */
const weir_operator *registry_find(const char *domain, const char *name);

/* The same, but with an error that names what is missing. */
weir_status registry_require(const char *domain, const char *name, const weir_operator **out_op);

#endif
