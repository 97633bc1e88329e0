/* A bounded, lock-free store of objects that wait to be used again. */
#ifndef WEIR_RUNTIME_SHELF_H
#define WEIR_RUNTIME_SHELF_H

#include "runtime/base/sync.h"

/* Zeroed means empty. */
typedef struct shelf {
    OWN_LINE atomic_pointer places[512];
} shelf;

/* NULL if the shelf is empty. A thread usually gets back what it put there last. */
void *shelf_take(shelf *s);

/* False if the shelf is full. Releases the object's contents to whoever takes it. */
bool shelf_put(shelf *s, void *object);

#endif
