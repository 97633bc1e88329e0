/* Allocations and copies. No address is ever used twice, so a stale one is always caught. */
#include "tests/cuda/stand_in/memory.h"

#include <stdlib.h>
#include <string.h>

/* Above all that a process can map. */
#define FIRST_ADDRESS (0xdeULL << 48)

struct CUmemPoolHandle_st {
    cu_context context;
};

typedef struct {
    cu_address address;
    span memory;
    cu_context context; /* NULL if it is pinned memory of the host */
    moment made;
    moment *uses; /* the last on each stream */
    size_t use_count;
} allocation;

static allocation *allocations; /* by address */
static size_t allocation_count;
static cu_address next_address = FIRST_ADDRESS;

static size_t count_up_to(cu_address address)
{
    size_t low = 0, high = allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (allocations[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static allocation *find(cu_address address, size_t bytes)
{
    size_t count = count_up_to(address);
    allocation *a = count ? &allocations[count - 1] : NULL;
    return a && span_holds((span){(char *)a->address, a->memory.size}, (char *)address, bytes)
               ? a
               : NULL;
}

static void add(allocation a)
{
    size_t place = count_up_to(a.address);
    allocations = resized(allocations, (allocation_count + 1) * sizeof a);
    memmove(allocations + place + 1, allocations + place, (allocation_count++ - place) * sizeof a);
    allocations[place] = a;
}

static void note_use(allocation *a, cu_stream stream)
{
    size_t i = 0;
    while (i < a->use_count && a->uses[i].stream != stream)
        i++;
    if (i == a->use_count)
        a->uses = resized(a->uses, ++a->use_count * sizeof *a->uses);
    a->uses[i] = (moment){stream, stream->queued + 1};
}

cu_result memory_use(cu_address address, size_t bytes, cu_context owner, cu_stream stream,
                     char **out_bytes, span *out_allocation)
{
    allocation *a = find(address, bytes);
    if (!a)
        return violation(INVALID_VALUE, "no allocation has the %zu bytes at %#llx", bytes, address);
    if (a->context && owner && a->context != owner)
        return violation(INVALID_VALUE, "%#llx is on device %d, not %d", address,
                         a->context->ordinal, owner->ordinal);
    if (!stream_follows(stream, a->made))
        return violation(INVALID_VALUE, "the stream does not wait for %#llx to be allocated",
                         address);
    note_use(a, stream);
    *out_bytes = a->memory.bytes + (address - a->address);
    if (out_allocation)
        *out_allocation = a->memory;
    return 0;
}

/* ---- Allocating --------------------------------------------------------------------------- */

cu_result cuMemPoolCreate(cu_pool *out_pool, const cu_pool_properties *properties)
{
    static const unsigned char zeros[sizeof properties->reserved];
    ENTER(cuMemPoolCreate, NEEDS_INIT);
    if (properties->allocation_type != CU_ALLOCATION_PINNED ||
        properties->location_type != CU_LOCATION_DEVICE || properties->location_id < 0 ||
        properties->location_id >= state.device_count ||
        memcmp(properties->reserved, zeros, sizeof zeros) != 0)
        return violation(INVALID_VALUE, "the properties are not those of a device's pool");
    *out_pool = handle_new(sizeof **out_pool);
    (*out_pool)->context = &state.devices[properties->location_id];
    return 0;
}

cu_result cuMemPoolSetAttribute(cu_pool pool, int attribute, void *value)
{
    ENTER(cuMemPoolSetAttribute, NEEDS_INIT);
    return pool && value && attribute == CU_RELEASE_THRESHOLD
               ? 0
               : violation(INVALID_VALUE, "the stand-in cannot set attribute %d", attribute);
}

cu_result cuMemAllocFromPoolAsync(cu_address *out, size_t bytes, cu_pool pool, cu_stream stream)
{
    ENTER(cuMemAllocFromPoolAsync, NEEDS_CONTEXT);
    CHECK(stream_open(&stream));
    cu_context context = pool->context;
    *out = 0;
    if (!bytes)
        return 0;
    if (bytes > state.memory_limit || context->used_bytes > state.memory_limit - bytes)
        return CU_OUT_OF_MEMORY;
    span memory = guarded_new(bytes);
    if (!memory.bytes)
        return CU_OUT_OF_MEMORY;
    work *nothing = resized(NULL, sizeof *nothing);
    *nothing = (work){0};
    *out = next_address;
    next_address += (bytes | 0xfff) + 0x1001;
    add((allocation){*out, memory, context, .made = stream_push(stream, nothing)});
    context->used_bytes += bytes;
    state.counts.device_bytes += bytes;
    state.counts.allocations++;
    return 0;
}

typedef struct {
    work work;
    span memory;
} disposal;

static void run_disposal(work *self, __attribute__((unused)) cu_stream stream)
{
    guarded_free(((disposal *)self)->memory);
}

cu_result cuMemFreeAsync(cu_address address, cu_stream stream)
{
    ENTER(cuMemFreeAsync, NEEDS_CONTEXT);
    CHECK(stream_open(&stream));
    allocation *a = find(address, 1);
    if (!a || a->address != address || !a->context)
        return violation(INVALID_VALUE, "no allocation on a device starts at %#llx", address);
    bool follows = stream_follows(stream, a->made), is_idle = true;
    for (size_t i = 0; i < a->use_count; i++) {
        follows &= stream_follows(stream, a->uses[i]);
        is_idle &= is_past(a->uses[i]);
    }
    if (!follows)
        return violation(INVALID_VALUE, "the stream does not wait for every use of %#llx", address);
    if (is_idle) {
        guarded_free(a->memory);
    } else {
        disposal *d = resized(NULL, sizeof *d);
        *d = (disposal){{.run = run_disposal}, a->memory};
        stream_push(stream, &d->work);
    }
    a->context->used_bytes -= a->memory.size;
    state.counts.device_bytes -= a->memory.size;
    state.counts.allocations--;
    free(a->uses);
    memmove(a, a + 1, (allocations + --allocation_count - a) * sizeof *a);
    return 0;
}

cu_result cuMemHostAlloc(void **out_memory, size_t bytes, __attribute__((unused)) unsigned flags)
{
    ENTER(cuMemHostAlloc, NEEDS_CONTEXT);
    span memory = guarded_new(bytes);
    if (!memory.bytes)
        return CU_OUT_OF_MEMORY;
    add((allocation){.address = (cu_address)memory.bytes, .memory = memory});
    state.counts.pinned_bytes += bytes;
    *out_memory = memory.bytes;
    return 0;
}

/* ---- Copying ------------------------------------------------------------------------------ */

typedef struct {
    work work;
    char *to;
    const char *from; /* NULL to fill with `value` */
    size_t bytes;
    unsigned char value;
} transfer;

static void run_transfer(work *self, cu_stream stream)
{
    transfer *t = (transfer *)self;
    if (stream->context->ruin)
        return;
    if (t->from)
        memcpy(t->to, t->from, t->bytes);
    else
        memset(t->to, t->value, t->bytes);
}

/* One end of a copy. With no `owner` it is on the host. */
static cu_result locate(cu_address address, cu_context owner, size_t bytes, cu_stream stream,
                        char **out_bytes)
{
    if (!address || (address >= FIRST_ADDRESS) != (owner != NULL))
        return violation(INVALID_VALUE, "%#llx is not on %s", address,
                         owner ? "a device" : "the host");
    if (owner || find(address, 1))
        return memory_use(address, bytes, owner, stream, out_bytes, NULL);
    state.counts.pageable_copies++;
    *out_bytes = (char *)address;
    return 0;
}

static void push_transfer(cu_stream stream, transfer t)
{
    t.work.run = run_transfer;
    stream_push(stream, memcpy(resized(NULL, sizeof t), &t, sizeof t));
}

/* A copy of pageable memory is put off too, since the driver only "might" wait for it. */
static cu_result copy(cu_address to, cu_context to_owner, cu_address from, cu_context from_owner,
                      size_t bytes, cu_stream stream)
{
    char *target = NULL, *source = NULL;
    CHECK(stream_open(&stream));
    if (!bytes)
        return 0;
    CHECK(locate(to, to_owner, bytes, stream, &target));
    CHECK(locate(from, from_owner, bytes, stream, &source));
    if (to < from + bytes && from < to + bytes)
        return violation(INVALID_VALUE, "the two ends overlap");
    push_transfer(stream, (transfer){.to = target, .from = source, .bytes = bytes});
    return 0;
}

cu_result cuMemcpyHtoDAsync(cu_address to, const void *from, size_t bytes, cu_stream stream)
{
    ENTER(cuMemcpyHtoDAsync, NEEDS_CONTEXT);
    return copy(to, current_context(), (cu_address)from, NULL, bytes, stream);
}

cu_result cuMemcpyDtoHAsync(void *to, cu_address from, size_t bytes, cu_stream stream)
{
    ENTER(cuMemcpyDtoHAsync, NEEDS_CONTEXT);
    return copy((cu_address)to, NULL, from, current_context(), bytes, stream);
}

cu_result cuMemcpyDtoDAsync(cu_address to, cu_address from, size_t bytes, cu_stream stream)
{
    ENTER(cuMemcpyDtoDAsync, NEEDS_CONTEXT);
    return copy(to, current_context(), from, current_context(), bytes, stream);
}

cu_result cuMemcpyPeerAsync(cu_address to, cu_context to_context, cu_address from,
                            cu_context from_context, size_t bytes, cu_stream stream)
{
    ENTER(cuMemcpyPeerAsync, NEEDS_CONTEXT);
    return copy(to, to_context, from, from_context, bytes, stream);
}

cu_result cuMemsetD8Async(cu_address to, unsigned char value, size_t bytes, cu_stream stream)
{
    ENTER(cuMemsetD8Async, NEEDS_CONTEXT);
    char *target = NULL;
    CHECK(stream_open(&stream));
    if (!bytes)
        return 0;
    CHECK(locate(to, current_context(), bytes, stream, &target));
    push_transfer(stream, (transfer){.to = target, .bytes = bytes, .value = value});
    return 0;
}
