/* Comes before each file of runtime/pool/, and so moves it onto the simulated machine. */
#ifndef WEIR_TOOLS_BENCH_REPLAY_HOOKS_H
#define WEIR_TOOLS_BENCH_REPLAY_HOOKS_H

#include "runtime/base/parallel.h"
#include "runtime/base/sync.h"
#include "tools/bench/replay/machine.h"

#include <sched.h>

#define sync_load(word) (machine_load(word), sync_load(word))
#define sync_load_acquire(word) (machine_load(word), sync_load_acquire(word))
#define sync_load_pointer(pointer) (machine_load(pointer), sync_load_pointer(pointer))
#define sync_event_count(event) (machine_load(event), sync_event_count(event))
#define sync_store(word, value) (machine_store(word), sync_store(word, value))
#define sync_store_release(word, value) (machine_store(word), sync_store_release(word, value))
#define sync_store_pointer(place, value) (machine_store(place), sync_store_pointer(place, value))
#define sync_add(word, amount) (machine_update(word), sync_add(word, amount))
#define sync_count_down(word) (machine_update(word), sync_count_down(word))
#define sync_replace(word, old, new) (machine_update(word), sync_replace(word, old, new))
#define sync_pause() machine_pause()
#define sched_yield() machine_yield()
#define clock_gettime(clock, out_time) machine_clock(out_time)
#define thread_start(out_handle, body, argument) \
    ((void)(out_handle), machine_start_thread(body, argument))

#endif
