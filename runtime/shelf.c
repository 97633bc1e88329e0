/* An object is reached only by winning its place, so no thread can read one that was freed. */
#include "runtime/shelf.h"

/* Each thread starts its search on a cache line of its own. */
static size_t first_place(void)
{
    static atomic_word thread_count;
    static _Thread_local size_t place;
    if (!place)
        place = sync_add(&thread_count, 1) * (CACHE_LINE / sizeof(atomic_pointer));
    return place;
}

void *shelf_take(shelf *s)
{
    for (size_t first = first_place(), i = 0; i < COUNT_OF(s->places); i++) {
        atomic_pointer *place = &s->places[(first + i) % COUNT_OF(s->places)];
        void *object = sync_load_pointer(place);
        if (object && sync_replace_pointer(place, object, NULL))
            return object;
    }
    return NULL;
}

bool shelf_put(shelf *s, void *object)
{
    for (size_t first = first_place(), i = 0; i < COUNT_OF(s->places); i++) {
        atomic_pointer *place = &s->places[(first + i) % COUNT_OF(s->places)];
        if (!sync_load_pointer(place) && sync_replace_pointer(place, NULL, object))
            return true;
    }
    return false;
}
