/* Reads and sets how this thread rounds, and what it does with subnormals and exceptions. */
#ifndef WEIR_RUNTIME_BASE_FLOAT_MODE_H
#define WEIR_RUNTIME_BASE_FLOAT_MODE_H

#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>

/* MXCSR also holds the flags of past exceptions, which are no part of the mode. */
enum { DEFAULT_FLOAT_MODE = 0x1f80, FLOAT_FLAGS = 0x3f };

static inline unsigned host_float_mode(void)
{
    return _mm_getcsr();
}

static inline void host_set_float_mode(unsigned mode)
{
    _mm_setcsr(mode);
}

#else

enum { DEFAULT_FLOAT_MODE = 0, FLOAT_FLAGS = 0 };

static inline unsigned host_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}

static inline void host_set_float_mode(unsigned mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

#endif

/* Makes this thread round to nearest, keep subnormals and trap nothing. Returns the old mode. */
static inline unsigned host_reset_float_mode(void)
{
    unsigned mode = host_float_mode();
    if ((mode & ~(unsigned)FLOAT_FLAGS) != DEFAULT_FLOAT_MODE)
        host_set_float_mode(DEFAULT_FLOAT_MODE);
    return mode;
}

static inline void host_restore_float_mode(unsigned mode)
{
    if (host_float_mode() != mode)
        host_set_float_mode(mode);
}

#endif
