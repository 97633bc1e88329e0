/* Decodes the protobuf wire format. */
#include "frontend/protobuf.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

pb_cursor pb_open(pb_source *source)
{
    return (pb_cursor){.source = source, .end = source->size};
}

void pb_fail(const pb_cursor *place, const char *format, ...)
{
    if (place->source->error)
        return;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    place->source->error =
        status_new(WEIR_BAD_FILE, "the file is damaged at byte %zu: %s", place->at, cause);
}

/* Only the outermost message ends with the file; the others have a length that was checked. */
static bool has_room(const pb_cursor *c, uint64_t size)
{
    if (size <= pb_size(c))
        return true;
    if (c->depth > 0)
        pb_fail(c, "a field runs past the end of its message");
    else if (!c->source->error)
        c->source->error = status_new(WEIR_BAD_FILE,
                                      "the file is truncated: it ends at byte %zu, but the field "
                                      "at byte %zu needs %" PRIu64 " more",
                                      c->end, c->at, size - pb_size(c));
    return false;
}

static bool read_varint(pb_cursor *c, uint64_t *out_bits)
{
    *out_bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (!has_room(c, 1))
            return false;
        uint8_t byte = c->source->bytes[c->at++];
        *out_bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    pb_fail(c, "an integer is longer than 10 bytes");
    return false;
}

static bool read_number(pb_cursor *c, pb_wire wire, uint64_t *out_bits)
{
    if (wire == PB_VARINT)
        return read_varint(c, out_bits);
    size_t size = wire == PB_FIXED32 ? 4 : 8;
    if (!has_room(c, size))
        return false;
    *out_bits = 0;
    for (size_t i = 0; i < size; i++)
        *out_bits |= (uint64_t)c->source->bytes[c->at++] << 8 * i;
    return true;
}

static bool has_more(const pb_cursor *c)
{
    return c->at < c->end && !c->source->error;
}

bool pb_next(pb_cursor *message, pb_field *out_field)
{
    pb_cursor start = *message;
    uint64_t tag, bits;
    if (!has_more(message) || !read_varint(message, &tag))
        return false;
    uint64_t number = tag >> 3, wire = tag & 7;
    if (number == 0 || number > MAX_FIELD_NUMBER || (wire > PB_BYTES && wire != PB_FIXED32)) {
        pb_fail(&start, "%#" PRIx64 " is not a field's tag", tag);
        return false;
    }

    size_t payload = message->at;
    if (!read_number(message, wire == PB_BYTES ? PB_VARINT : (pb_wire)wire, &bits))
        return false;
    if (wire == PB_BYTES) {
        if (!has_room(message, bits))
            return false;
        payload = message->at;
        message->at += bits;
    }
    *out_field = (pb_field){(uint32_t)number, (pb_wire)wire, bits,
                            .payload = {message->source, payload, message->at, message->depth + 1}};
    return true;
}

static pb_cursor payload_as(const pb_field *field, pb_wire wire)
{
    pb_cursor payload = field->payload;
    if (field->wire != wire) {
        pb_fail(&payload, "field %" PRIu32 " has wire type %d, not %d", field->number, field->wire,
                wire);
        payload.end = payload.at;
    }
    return payload;
}

int64_t pb_integer(const pb_field *field)
{
    pb_cursor payload = payload_as(field, PB_VARINT);
    return pb_size(&payload) ? (int64_t)field->bits : 0;
}

pb_cursor pb_bytes(const pb_field *field)
{
    return payload_as(field, PB_BYTES);
}

pb_cursor pb_message(const pb_field *field)
{
    if (field->payload.depth > PB_MAX_DEPTH)
        pb_fail(&field->payload, "messages are nested more than %d deep", PB_MAX_DEPTH);
    return pb_bytes(field);
}

pb_cursor pb_numbers(const pb_field *field, pb_wire wire)
{
    return field->wire == PB_BYTES ? field->payload : payload_as(field, wire);
}

bool pb_next_number(pb_cursor *numbers, pb_wire wire, uint64_t *out_bits)
{
    return has_more(numbers) && read_number(numbers, wire, out_bits);
}
