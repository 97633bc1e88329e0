/* runtime/engine/order.c and versions.c: three threads submit one operation each.
 *
 *     0 reads x and writes y        1 reads y and writes x        2 reads w and writes z
 *
 * With RELATED, operation 2 reads x in place of w. Without it, submitter 0 may stop for
 * ever at any point, and operation 2 must still finish. Each operation must find what it would if
 * they ran one at a time in the order in which they took the word. Memory is never reused here.
 *
 * BUG 1: each variable is ordered by itself, so 0 and 1 may wait for each other.
 * BUG 2: a submitter waits for the word, and does not help.
 * BUG 3: a helper overwrites what the access has noted.
 * BUG 4: a write does not wait for the reads before it. */
#define OPS 3
#define VARIABLES 4
#define NONE 255
#define GUARD 32

#if defined RELATED || BUG == 4
#define READ(op) ((op) % 2)
#else
#define READ(op) ((op) == 2 -> 3 : (op))
#define FREEZES
#endif
#define WRITE(op) ((op) == 2 -> 2 : 1 - (op))

/* Access 2 * op is its read, and the next its write. Version 1 + v is the first of variable v, and
 * OWN(op) is the one that an operation writes. */
#define VARIABLE(a) (a % 2 -> WRITE(a / 2) : READ(a / 2))
#define OWN(op) (1 + VARIABLES + op)
#define VERSIONS (1 + VARIABLES + OPS)

byte current = NONE;
byte last[VARIABLES], reads[VARIABLES] = 1;
byte noted_last[2 * OPS], noted_reads[2 * OPS];
bool is_written[VERSIONS];
byte readers[VERSIONS], successor[VERSIONS]; /* the first has a bit for each operation */
byte holds[VERSIONS] = 2 * GUARD, pending[OPS] = 3;

/* A value is the version that wrote it. */
byte value[VARIABLES], serial_value[VARIABLES], should_read[OPS], should_replace[OPS];
bool is_done[OPS], is_frozen;

inline may_freeze() {
#ifdef FREEZES
    if
    :: me == 0 -> goto frozen
    :: true
    fi
#else
    skip
#endif
}

inline copy_once(noted, source, result) {
    result = source;
    atomic {
        if
        :: noted == 0 || BUG == 3 -> noted = result
        :: else -> result = noted
        fi
    }
}

inline link_accesses(op) {
    for (a : 2 * op .. 2 * op + 1) {
        variable = VARIABLE(a);
        copy_once(noted_last[a], last[variable], seen_last);
        copy_once(noted_reads[a], reads[variable], seen_reads);
        may_freeze();
        atomic {
            if
            :: a % 2 && last[variable] == seen_last -> last[variable] = OWN(op)
            :: a % 2 == 0 && reads[variable] == seen_reads -> reads[variable]++
            :: else
            fi;
            seen_last = 0;
            seen_reads = 0
        }
    }
    may_freeze();
    atomic {
        if
        :: current == op -> current = NONE
        :: else
        fi
    }
}

inline add_to_holds(version, amount) {
    atomic {
        holds[version] = holds[version] + amount;
        if
        :: holds[version] == 0 && BUG != 4 -> pending[successor[version]]--
        :: else
        fi
    }
}

proctype submitter(byte me) {
    byte a, variable, other, seen_last, seen_reads;
    do
    :: atomic {
            current == NONE || BUG == 1 ->
            current = me;
            should_read[me] = serial_value[READ(me)];
            should_replace[me] = serial_value[WRITE(me)];
            serial_value[WRITE(me)] = OWN(me)
        }
        break
    :: atomic { current != NONE && BUG != 1 && BUG != 2 -> other = current }
        link_accesses(other)
    od;
    may_freeze();
    link_accesses(me);

    atomic {
        if
        :: is_written[noted_last[2 * me]] -> pending[me]--
        :: else -> readers[noted_last[2 * me]] = readers[noted_last[2 * me]] | 1 << me
        fi
    }
    may_freeze();
    successor[noted_last[2 * me + 1]] = me;
    add_to_holds(noted_last[2 * me + 1], noted_reads[2 * me + 1] - GUARD);
#if BUG == 4
    is_written[noted_last[2 * me + 1]] -> pending[me]--;
#endif
    pending[me]--;

    /* From here on this stands for whichever worker runs the operation. */
    pending[me] == 0;
    assert(BUG == 1 || value[READ(me)] == should_read[me]);
    atomic {
        assert(BUG == 1 || value[WRITE(me)] == should_replace[me]);
        value[WRITE(me)] = OWN(me);
        is_done[me] = true
    }
    atomic {
        is_written[OWN(me)] = true;
        for (a : 0 .. OPS - 1) { pending[a] = pending[a] - (readers[OWN(me)] >> a & 1) }
    }
    a = OWN(me);
    add_to_holds(a, -GUARD - noted_reads[2 * me + 1]);
    add_to_holds(noted_last[2 * me], -1);
    goto out;
frozen:
    is_frozen = true;
out:
}

init {
    byte v;
    atomic {
        for (v : 0 .. VARIABLES - 1) {
            last[v] = 1 + v;
            is_written[1 + v] = true;
            holds[1 + v] = GUARD - 1
        }
        run submitter(0); run submitter(1); run submitter(2)
    }
    timeout;
    assert(is_done[2] && (is_frozen || (is_done[0] && is_done[1])))
}
