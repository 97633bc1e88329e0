/* Appends to /tmp/perf-PID.map, where perf looks for the names of code that is in no file. */
#include "runtime/trace/perf_map.h"

#include "runtime/base/quote.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_word map_owner; /* the process whose map names all the code that is loaded, or 0 */

/* Anyone may have put a file or a link there. Safe in the child of a fork, so it has no printf. */
static int open_map(uint64_t process, int flags)
{
    char path[40], *start = path + sizeof path - sizeof ".map";
    memcpy(start, ".map", sizeof ".map");
    for (; process; process /= 10)
        *--start = (char)('0' + process % 10);
    static const char prefix[10] = {'/', 't', 'm', 'p', '/', 'p', 'e', 'r', 'f', '-'};
    start = memcpy(start - sizeof prefix, prefix, sizeof prefix);

    int descriptor = open(start, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    struct stat info;
    if (descriptor < 0 || (fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode) &&
                           info.st_uid == geteuid() && info.st_nlink == 1))
        return descriptor;
    close(descriptor);
    return -1;
}

static void append_to_map(const char *text, size_t size)
{
    int descriptor = open_map((uint64_t)getpid(), O_WRONLY | O_APPEND | O_CREAT);
    if (descriptor < 0)
        return;
    file_write_all(descriptor, text, size);
    close(descriptor);
    sync_store(&map_owner, (uint64_t)getpid());
}

/* perf, attached to a forked worker, reads the map of that process alone. */
static void inherit_map(void)
{
    uint64_t parent = sync_load(&map_owner);
    int descriptor = parent && parent != (uint64_t)getpid() ? open_map(parent, O_RDONLY) : -1;
    if (descriptor < 0)
        return;
    char text[4096];
    for (ssize_t size; (size = read(descriptor, text, sizeof text)) > 0;)
        append_to_map(text, (size_t)size);
    close(descriptor);
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, inherit_map);
}

typedef struct naming {
    const weir_program *program;
    arena *arena;
} naming;

/* Steps share a kernel's code, which is named after the first of them. */
static weir_status name_kernels(void *context)
{
    const naming *n = context;
    const executable *e = &n->program->e;
    uint32_t *uses = ARENA_ARRAY(n->arena, uint32_t, e->rows[FORMAT_KERNELS]);
    for (size_t i = 0; i < e->rows[FORMAT_LAUNCHES]; i++)
        uses[e->launches[i].kernel]++;

    buffer text = {.arena = n->arena};
    for (const format_step *step = e->steps; step < e->steps + e->rows[FORMAT_STEPS]; step++) {
        uint32_t index = step->kind == FORMAT_STEP_LAUNCH ? e->launches[step->row].kernel : 0;
        if (step->kind != FORMAT_STEP_LAUNCH || !uses[index])
            continue;
        const format_kernel *kernel = &e->kernels[index];
        buffer_printf(&text, "%" PRIxPTR " %" PRIx32 " weir %s %s",
                      (uintptr_t)n->program->code.bytes + kernel->offset, kernel->size,
                      quote_bare(n->arena, e->strings + kernel->name),
                      quote_bare(n->arena, e->strings + step->origin));
        if (uses[index] > 1)
            buffer_printf(&text, " and %" PRIu32 " more", uses[index] - 1);
        buffer_printf(&text, "\n");
        uses[index] = 0;
    }
    append_to_map(text.bytes, text.size);
    return NULL;
}

void perf_map_add(weir_program *program)
{
    const char *choice = secure_getenv("WEIR_PERF");
    naming n = {program, choice && strcmp(choice, "1") == 0 ? arena_new_root() : NULL};
    if (!n.arena)
        return;
    program->is_in_perf_map = true;
    weir_status_free(arena_guard(name_kernels, &n));
    arena_free(n.arena);
}

/* A name cannot be taken back, so its addresses must never hold other code. */
void perf_map_close_code(weir_program *program)
{
    if (program->is_in_perf_map)
        madvise(program->code.bytes, program->code.size, MADV_DONTNEED);
    else
        mapping_close(&program->code);
}
