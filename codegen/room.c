/* Tries a mapping that is never touched, and so costs no memory. */
#include "codegen/room.h"

#include <sys/mman.h>

enum {
    KERNEL_MIB = 32,
    THREAD_MIB = KERNEL_MIB + 8 + 128, /* and its stack, and what glibc maps to give it a heap */
};

static bool has_room(size_t mebibytes)
{
    void *trial = mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, mebibytes << 20) == 0;
}

weir_status room_check(void)
{
    return has_room(KERNEL_MIB)
               ? NULL
               : status_new(WEIR_OUT_OF_MEMORY,
                            "out of memory: compiling needs room for %d MiB more", KERNEL_MIB);
}

int room_thread_count(int wanted)
{
    while (wanted > 1 && !has_room(KERNEL_MIB + (size_t)(wanted - 1) * THREAD_MIB))
        wanted /= 2;
    return wanted;
}
