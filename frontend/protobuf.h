/* A bounds-checked cursor over the protobuf wire format. It copies nothing.
 *
 * The first fault sticks to the source and ends every cursor over it, so callers check once. */
#ifndef WEIR_FRONTEND_PROTOBUF_H
#define WEIR_FRONTEND_PROTOBUF_H

#include "runtime/base/status.h"

enum { PB_MAX_DEPTH = 200 };

typedef enum pb_wire { PB_VARINT = 0, PB_FIXED64 = 1, PB_BYTES = 2, PB_FIXED32 = 5 } pb_wire;

/* A whole file. Its owner takes or frees `error`. */
typedef struct pb_source {
    const uint8_t *bytes;
    size_t size;
    weir_status error;
} pb_source;

typedef struct pb_cursor {
    pb_source *source;
    size_t at, end;
    int depth;
} pb_cursor;

typedef struct pb_field {
    uint32_t number;
    pb_wire wire;
    uint64_t bits;     /* of a number */
    pb_cursor payload; /* the encoded value, without its tag or length */
} pb_field;

pb_cursor pb_open(pb_source *source);

/* False at the end of the message, or after a fault. */
bool pb_next(pb_cursor *message, pb_field *out_field);

/* Records a fault in what `place` points at, unless there is one. */
void pb_fail(const pb_cursor *place, const char *format, ...) PRINTF_LIKE(2, 3);

/* A field of another wire type is a fault, and reads as zero or as empty. */
int64_t pb_integer(const pb_field *field);
pb_cursor pb_bytes(const pb_field *field);
pb_cursor pb_message(const pb_field *field);

/* The numbers in one occurrence of a repeated field, packed or not, for pb_next_number. */
pb_cursor pb_numbers(const pb_field *field, pb_wire wire);
bool pb_next_number(pb_cursor *numbers, pb_wire wire, uint64_t *out_bits);

static inline size_t pb_size(const pb_cursor *cursor)
{
    return cursor->end - cursor->at;
}

static inline const uint8_t *pb_data(const pb_cursor *cursor)
{
    return cursor->source->bytes + cursor->at;
}

#endif
