/* Writes and checks the checksums that end an executable. */
#include "runtime/checksums.h"

#include "runtime/base/hash.h"
#include "runtime/base/parallel.h"
#include "runtime/format.h"
#include "runtime/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUP_BLOCKS = 32,      /* what a thread takes at a time: the span of one page table */
    BLOCKS_PER_THREAD = 64, /* less is not worth starting one for */
    MAX_THREADS = 8,        /* more would only wait for memory */
};

enum { UNWANTED, WANTED, CHECKED };

static size_t count_blocks(uint64_t body_size)
{
    return (size_t)ceil_div((int64_t)body_size, FORMAT_BLOCK);
}

static size_t block_size(uint64_t body_size, size_t block)
{
    return (size_t)min_i64(FORMAT_BLOCK, (int64_t)(body_size - block * FORMAT_BLOCK));
}

static uint64_t sum_block(const char *bytes, uint64_t body_size, size_t block)
{
    return hash_block(bytes + block * FORMAT_BLOCK, block_size(body_size, block));
}

uint64_t format_sealed_size(uint64_t body_size)
{
    return body_size + count_blocks(body_size) * sizeof(uint64_t);
}

static int count_threads(int64_t block_count)
{
    int64_t useful = min_i64(block_count / BLOCKS_PER_THREAD, MAX_THREADS);
    return useful > 1 ? (int)min_i64(useful, host_thread_count()) : 1;
}

static weir_status seal_block(void *bytes, size_t block, __attribute__((unused)) int thread)
{
    uint64_t body_size = ((const format_header *)bytes)->body_size;
    uint64_t *stored = (void *)((char *)bytes + body_size);
    stored[block] = sum_block(bytes, body_size, block);
    return NULL;
}

void format_seal(void *bytes)
{
    size_t count = count_blocks(((const format_header *)bytes)->body_size);
    parallel_run(&(parallel_work){count, count_threads((int64_t)count), seal_block, NULL, bytes});
}

weir_status checksums_open(const void *bytes, uint64_t body_size, checksums *out_sums)
{
    *out_sums = (checksums){bytes, body_size, calloc(count_blocks(body_size), 1)};
    return out_sums->states ? NULL : status_out_of_memory();
}

void checksums_close(checksums *sums)
{
    free(sums->states);
}

void checksums_want(checksums *sums, uint64_t offset, uint64_t size)
{
    for (size_t block = offset / FORMAT_BLOCK; size && block < count_blocks(offset + size); block++)
        if (sums->states[block] == UNWANTED)
            sums->states[block] = WANTED;
}

static weir_status check_block(const checksums *sums, size_t block)
{
    const uint64_t *stored = (const void *)(sums->bytes + sums->body_size);
    if (stored[block] != sum_block(sums->bytes, sums->body_size, block))
        return status_new(WEIR_BAD_FILE,
                          "the executable is damaged: the checksum of its %zu bytes from offset "
                          "%zu does not match",
                          block_size(sums->body_size, block), block * FORMAT_BLOCK);
    sums->states[block] = CHECKED;
    return NULL;
}

static weir_status check_group(void *context, size_t group, __attribute__((unused)) int thread)
{
    const checksums *sums = context;
    size_t first = group * GROUP_BLOCKS;
    size_t end =
        (size_t)min_i64((int64_t)first + GROUP_BLOCKS, (int64_t)count_blocks(sums->body_size));
    for (size_t block = first; block < end; block++)
        if (sums->states[block] == WANTED)
            TRY(check_block(sums, block));
    return NULL;
}

weir_status checksums_check(checksums *sums)
{
    int64_t block_count = (int64_t)count_blocks(sums->body_size), wanted = 0;
    for (int64_t block = 0; block < block_count; block++)
        wanted += sums->states[block] == WANTED;
    return parallel_run(&(parallel_work){
        .item_count = (size_t)ceil_div(block_count, GROUP_BLOCKS),
        .thread_count = count_threads(wanted),
        .run = check_group,
        .context = sums,
    });
}
