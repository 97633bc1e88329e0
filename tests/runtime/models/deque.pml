/* runtime/pool/deque.c: an owner pushes and pops while two thieves steal, on a ring that wraps.
 * Each task must be taken exactly once.
 *
 * BUG 1: the owner takes the last task without racing the thieves for it.
 * BUG 2: the owner reads `top` before it lowers `bottom`, as it might without its fence.
 * BUG 3: a thief reads its slot only after it has won it. */
#define RING 2
#define TASKS 4

short top, bottom;
byte ring[RING], taken[TASKS], thieves_left = 2;

inline take(task) {
    atomic { assert(taken[task] == 0); taken[task] = 1 }
}

inline pop() {
    if
    :: top == bottom
    :: else ->
#if BUG == 2
        t = top;
        atomic { bottom--; b = bottom }
#else
        atomic { bottom--; b = bottom }
        t = top;
#endif
        task = ring[b % RING];
        if
        :: b > t -> take(task)
        :: else ->
            atomic {
                if
                :: t == b && (BUG == 1 || top == t) -> top = t + 1; take(task)
                :: else
                fi
            }
            bottom = b + 1
        fi
    fi
}

active proctype owner() {
    short t, b;
    byte task, pushed;
    do
    :: pushed < TASKS && bottom - top < RING ->
        ring[bottom % RING] = pushed;
        bottom++;
        pushed++
    :: top != bottom -> pop()
    :: pushed == TASKS && top == bottom -> break
    od;
    thieves_left == 0;
    for (task : 0 .. TASKS - 1) { assert(taken[task]) }
}

active [2] proctype thief() {
    short t;
    byte task, tries;
    for (tries : 1 .. 2) {
        t = top;
        if
        :: bottom > t ->
            task = ring[t % RING];
            if
            :: atomic { top == t -> top++ }
#if BUG == 3
                task = ring[t % RING];
#endif
                take(task)
            :: else
            fi
        :: else
        fi
    }
    thieves_left--
}
