/* Switches stacks, with no system call on x86-64, and tells AddressSanitizer. */
#include "tests/cuda/stand_in/fiber.h"

#include "tests/cuda/stand_in/guarded.h"

#include <stdlib.h>
#include <sys/mman.h>

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#endif

/* A GPU thread may have 512 KiB of local memory. */
enum { STACK_BYTES = 512 << 10, GUARD_BYTES = 64 << 10 };

#ifdef __x86_64__
enum { SAVED_REGISTERS = 6 };

void switch_stacks(void **out_saved, void *saved);
__asm__(".text\n"
        ".type switch_stacks, @function\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n");
#endif

void fiber_reset(fiber *f, void (*entry)(void))
{
    if (!f->stack) {
        char *mapped = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED || mprotect(mapped, GUARD_BYTES, PROT_NONE) != 0)
            abort();
        /* Stacks that end at one offset in their pages would fight over a few cache sets. */
        static size_t made;
        f->stack = mapped + GUARD_BYTES;
        f->stack_bytes = STACK_BYTES - made++ % 128 * 448;
    }
    ASAN_UNPOISON_MEMORY_REGION(f->stack, f->stack_bytes);
#ifdef __x86_64__
    void **top = (void **)((char *)f->stack + f->stack_bytes);
    top[-1] = NULL; /* where `entry` would return to */
    top[-2] = (void *)entry;
    f->saved = top - 2 - SAVED_REGISTERS;
#else
    getcontext(&f->saved);
    f->saved.uc_stack = (stack_t){.ss_sp = (void *)f->stack, .ss_size = f->stack_bytes};
    makecontext(&f->saved, entry, 0);
#endif
}

#if HAS_ADDRESS_SANITIZER
static fiber *left;

/* This is also how the bounds of the thread's own stack are learnt. */
static void arrive(void *fake_stack)
{
    __sanitizer_finish_switch_fiber(fake_stack, &left->stack, &left->stack_bytes);
}
#endif

void fiber_started(void)
{
#if HAS_ADDRESS_SANITIZER
    arrive(NULL);
#endif
}

void fiber_switch(fiber *from, fiber *to)
{
#if HAS_ADDRESS_SANITIZER
    void *fake_stack;
    left = from;
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
#ifdef __x86_64__
    switch_stacks(&from->saved, to->saved);
#else
    swapcontext(&from->saved, &to->saved);
#endif
#if HAS_ADDRESS_SANITIZER
    arrive(fake_stack);
#endif
}
