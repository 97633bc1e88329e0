/* runtime/execute.c: three workers run a plan twice on one workspace. Steps 0 and 1 both precede
 * steps 2 and 3, which are the sinks. Each step must run once a run, after its predecessors, and
 * each run must end once, after them all.
 *
 * BUG 1: the count is lowered and then read, in two steps.
 * BUG 2: the last predecessor does not set the count back for the next run. */
#define STEPS 4
#define RUNS 2

byte pending[STEPS] = 2, pending_sinks = 2;
byte offered[STEPS], times_run[STEPS], runs_ended;

inline count_down(count) {
#if BUG == 1
    count--;
    is_last = (count == 0)
#else
    atomic { count--; is_last = (count == 0) }
#endif
}

inline arrive(successor) {
    count_down(pending[successor]);
    if
    :: is_last ->
#if BUG != 2
        pending[successor] = 2;
#endif
        offered[successor]++
    :: else
    fi
}

inline end_run() {
    atomic {
        runs_ended++;
        for (step : 0 .. STEPS - 1) { assert(times_run[step] == runs_ended) }
    }
    if
    :: runs_ended < RUNS -> pending_sinks = 2; offered[0]++; offered[1]++
    :: else
    fi
}

proctype worker() {
    byte step;
    bool is_last;
    do
    :: runs_ended == RUNS -> break
    :: atomic {
            if
            :: offered[0] -> step = 0
            :: offered[1] -> step = 1
            :: offered[2] -> step = 2
            :: offered[3] -> step = 3
            fi;
            offered[step]--;
            assert(times_run[step] == runs_ended);
            assert(step < 2 || (times_run[0] > runs_ended && times_run[1] > runs_ended))
        }
        times_run[step]++;
        if
        :: step < 2 -> arrive(3); arrive(2)
        :: else ->
            count_down(pending_sinks);
            if
            :: is_last -> end_run()
            :: else
            fi
        fi
    od
}

init {
    atomic { offered[0] = 1; offered[1] = 1; run worker(); run worker(); run worker() }
}
