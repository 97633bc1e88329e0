/* runtime/pool/seat.c and turn.c: one seat, its worker, a guest that comes and goes, and two
 * submitters, of which the first may stop for ever at any point. Whenever nothing can move, the job
 * of each submitter that returned must be done.
 *
 * BUG 1: a worker that vacates its seat does not look at the news again.
 * BUG 2: a guest that leaves does not look at the queue.
 * BUG 3: a submitter relies on whoever roused the seat to call its worker.
 * BUG 4: a guest that keeps the seat for a turn does not look whether the turn has ended.
 * BUG 5: a guest that leaves relies on whoever roused the seat. */
mtype = { VACANT, ROUSED, IDLE, WORKER, GUEST, KEPT };

mtype state = VACANT;
byte queued;
bool is_signalled, has_news; /* since the worker last read the two counts */
bool in_inbox[2], is_done[2], has_returned[2], is_in_turn;

inline replace(expected, value) {
    atomic {
        ok = (state == expected);
        if
        :: ok -> state = value
        :: else
        fi
    }
}

inline wake() {
    replace(VACANT, ROUSED);
    if
    :: ok || (BUG != 5 && state == ROUSED) -> is_signalled = true
    :: else
    fi
}

inline may_freeze() {
    if
    :: me == 0 -> goto frozen
    :: true
    fi
}

proctype submitter(byte me) {
    bool ok;
    queued++;
    may_freeze();
    in_inbox[me] = true;
    may_freeze();
    has_news = true;
    may_freeze();
    ok = (queued <= 1);
    if
    :: ok && state == IDLE
    :: else ->
        replace(VACANT, ROUSED);
        may_freeze();
        if
        :: ok || (BUG != 3 && state == ROUSED) -> may_freeze(); is_signalled = true
        :: else
        fi
    fi;
    has_returned[me] = true;
frozen:
}

proctype guest() {
    bool ok;
    byte visit;
    for (visit : 1 .. 2) {
        if
        :: atomic { (state == VACANT || state == ROUSED || state == IDLE || state == KEPT) -> state = GUEST }
            ok = false;
            if
            :: is_in_turn ->
                state = KEPT;
                if
                :: BUG == 4 || is_in_turn
                :: else -> replace(KEPT, GUEST)
                fi
            :: else -> ok = true
            fi;
            if
            :: ok ->
                state = VACANT;
                if
                :: BUG != 2 && queued -> wake()
                :: else
                fi
            :: else
            fi
        :: true
        fi
    }
}

proctype worker() {
    bool ok;
    byte job;
asleep:
    is_signalled = false;
    replace(ROUSED, IDLE);
    if
    :: !ok ->
end:    is_signalled;
        goto asleep
    :: else -> has_news = true
    fi;
serve:
    replace(IDLE, WORKER);
    if
    :: !ok -> goto asleep
    :: else
    fi;
search:
    if
    :: has_news ->
        has_news = false;
        if
        :: atomic { in_inbox[0] -> job = 0; in_inbox[0] = false }
        :: atomic { in_inbox[1] -> job = 1; in_inbox[1] = false }
        :: else -> goto spin
        fi;
        queued--;
        atomic { is_done[job] = true; has_news = true; job = 0 }
        if
        :: goto search
        :: queued -> /* a turn, whose timer may run out at any moment */
            is_in_turn = true;
            state = KEPT;
            is_in_turn = false;
            replace(KEPT, IDLE);
            has_news = true;
            if
            :: ok -> goto serve
            :: else -> goto asleep
            fi
        fi
    :: else
    fi;
spin:
    state = IDLE;
    if
    :: has_news -> goto serve
    :: true /* It is time to sleep. */
    fi;
    replace(IDLE, VACANT);
    if
    :: ok && BUG != 1 && has_news -> wake()
    :: else
    fi;
    goto asleep
}

init {
    atomic { run worker(); run guest(); run submitter(0); run submitter(1) }
    timeout;
    assert(is_done[1] && (is_done[0] || !has_returned[0]))
}
