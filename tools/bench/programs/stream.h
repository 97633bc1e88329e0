/* Tensors on standard input and output, as stream.py writes and reads them. */
#ifndef WEIR_TOOLS_BENCH_PROGRAMS_STREAM_H
#define WEIR_TOOLS_BENCH_PROGRAMS_STREAM_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TENSORS = 256, MAX_RANK = 16 };

/* The elements follow it. The type is numbered as in ONNX. */
typedef struct tensor_header {
    int64_t dtype, byte_count, rank, dims[MAX_RANK];
} tensor_header;

static inline void fail(const char *message)
{
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

static inline double read_number(const char *argument)
{
    char *end;
    double number = strtod(argument, &end);
    if (end == argument || *end)
        fail("an argument is not a number");
    return number;
}

/* Returns the elements, which last as long as the process, or NULL after the last tensor. */
static inline void *read_tensor(tensor_header *out_header)
{
    if (fread(out_header, sizeof *out_header, 1, stdin) != 1)
        return NULL;
    size_t size = (size_t)out_header->byte_count;
    void *elements = malloc(size + 1);
    if (!elements || fread(elements, 1, size, stdin) != size)
        fail("cannot read an input");
    return elements;
}

static inline void write_tensor(const tensor_header *header, const void *elements)
{
    fwrite(header, sizeof *header, 1, stdout);
    fwrite(elements, 1, (size_t)header->byte_count, stdout);
    if (fflush(stdout) != 0)
        fail("cannot write an output");
}

#endif
