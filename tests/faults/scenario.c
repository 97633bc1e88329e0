/* Chooses the faults, and checks each run against the one that had none. */
#include "tests/faults/scenario.h"

#include "runtime/base/hash.h"
#include "tests/faults/calls.h"
#include "tests/runtime/folder.h"
#include "tests/system/host.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_NOTES = 256, SHOWN_BYTES = 2000, PATIENCE_MS = 20000 };

/* Shared with the children, so that it tells what one was doing when it died. */
static struct {
    call_site sites[MOST_CALL_SITES];
    size_t site_count;
    uint64_t notes[MOST_NOTES];
    const call_site *site; /* NULL in a run without faults */
    fault planned;
} *board;

static size_t note_count;

bool step_must_repeat(weir_status status, const char *call)
{
    if (!status)
        return false;
    weir_code code = weir_status_code(status);
    if (!calls_relent() || (code != WEIR_OUT_OF_MEMORY && code != WEIR_SYSTEM_ERROR)) {
        fprintf(stderr, "%s gave error %d: %s\n", call, code, weir_status_message(status));
        abort();
    }
    weir_status_free(status);
    return true;
}

void note_bytes(const void *bytes, size_t size)
{
    REQUIRE(note_count < MOST_NOTES);
    uint64_t hash = hash_block(bytes, size), *expected = &board->notes[note_count++];
    if (board->site && hash != *expected) {
        fprintf(stderr, "result %zu differs: %.*s\n", note_count - 1,
                (int)min_i64((int64_t)size, SHOWN_BYTES), (const char *)bytes);
        abort();
    }
    *expected = hash;
}

void note_text(const char *text)
{
    note_bytes(text, strlen(text));
}

void note_tensor(const weir_tensor *tensor)
{
    note_bytes(weir_tensor_data(tensor), weir_tensor_byte_count(tensor));
}

/* By calls that no fault reaches. */
void note_file(const char *path)
{
    static char bytes[1 << 20];
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
    long size = syscall(SYS_read, descriptor, bytes, sizeof bytes);
    REQUIRE(size >= 0 && close((int)descriptor) == 0 && unlink(path) == 0);
    note_bytes(bytes, (size_t)size);
}

typedef struct {
    int64_t threads, descriptors, pages, files;
} holdings;

static holdings count_holdings(void)
{
    return (holdings){process_status("Threads"), count_entries("/proc/self/fd"),
                      calls_mapped_pages(), folder_count()};
}

/* A thread may let go of things a moment after the wait for its work has ended. */
static void await_holdings(holdings most)
{
    for (int waited = 0;; waited++) {
        holdings now = count_holdings();
        if (now.threads <= most.threads && now.descriptors <= most.descriptors &&
            now.pages <= most.pages && now.files <= most.files)
            return;
        if (waited == PATIENCE_MS) {
            fprintf(stderr, "left over: %ld threads, %ld descriptors, %ld pages, %ld files\n",
                    now.threads - most.threads, now.descriptors - most.descriptors,
                    now.pages - most.pages, now.files - most.files);
            abort();
        }
        usleep(1000);
    }
}

static void play(const scenario *s)
{
    alarm(120);
    note_count = 0;
    calls_watch(board->planned);
    s->play();
    calls_relent();
    if (!board->site)
        board->site_count = calls_list_sites(board->sites);
}

static bool play_in_child(const scenario *s)
{
    pid_t child = fork_to_exit();
    if (child == 0) {
        play(s);
        _exit(0);
    }
    return has_succeeded(child);
}

static void play_all(const scenario *s, int64_t sample)
{
    holdings before = {0};
    if (s->is_first_use) {
        REQUIRE(play_in_child(s));
    } else {
        play(s); /* which sets up whatever stays, so that the next makes the calls that all will */
        play(s);
        before = count_holdings();
        if (!s->joins_its_threads) /* the shared pool starts its workers and watcher at need */
            before.threads += weir_pool_thread_count(NULL) + 1;
    }
    int64_t runs = 0, calls = 0, ways = sized(1, 2); /* once, from then on, or each in turn */
    for (size_t i = 0; i < board->site_count; i++) {
        const call_site *site = board->site = &board->sites[i];
        int64_t count = min_i64(site->count, sample);
        calls += site->count;
        for (int64_t j = 0; j < ways * count; j++, runs++) {
            int64_t turn = j / ways * (site->count - 1) / max_i64(count - 1, 1);
            board->planned = (fault){site->address, turn, .is_lasting = runs % 2};
            if (s->is_first_use) {
                REQUIRE(play_in_child(s));
            } else {
                play(s);
                await_holdings(before);
            }
        }
    }
    board->site = NULL;
    printf("%s: %" PRId64 " runs, for %" PRId64 " calls at %zu places\n", s->name, runs, calls,
           board->site_count);
    REQUIRE(runs > 0);
}

static void describe_fault(void)
{
    Dl_info program;
    if (board->site && dladdr(board->site->address, &program))
        fprintf(stderr, "the fault was in call %" PRId64 "%s of %s; see addr2line -fie %s %#tx\n",
                board->planned.turn, board->planned.is_lasting ? " and later ones" : "",
                board->site->function, program.dli_fname,
                (const char *)board->site->address - 1 - (char *)program.dli_fbase);
}

bool scenario_survives(const scenario *s, int64_t sample)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(board != MAP_FAILED);
    fflush(stdout);
    pid_t child = fork_with_alarm(); /* whose exit, unlike that of fork_to_exit, looks for leaks */
    if (child == 0) {
        play_all(s, sample);
        exit(0);
    }
    bool survives = has_succeeded(child);
    if (!survives)
        describe_fault();
    munmap(board, sizeof *board);
    return survives;
}
