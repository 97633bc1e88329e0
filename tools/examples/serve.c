/* Serves a compiled model on a Unix socket, with a thread for each client and libweir_rt alone.
 *
 * usage: serve MODEL.weir SOCKET
 *
 * The model has one input, whose only open size is its first. A client sends rows of it and shuts
 * down its side. It gets a line, "ok" or an error, and after "ok" the bytes of the first output.
 * All threads share one program with no lock, and the pool keeps them from outnumbering cores. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <weir/runtime.h>

enum { MOST_BYTES = 16 << 20, MOST_OUTPUTS = 16 };

static weir_program *program;
static weir_dtype dtype;
static int rank;
static struct shape {
    int64_t dims[WEIR_MAX_RANK];
} one_row = {{1}};
static size_t row_bytes;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "error: %s\n", message);
    exit(1); /* NOLINT(concurrency-mt-unsafe) */
}

static void check(weir_status status)
{
    if (status)
        fail(weir_status_message(status));
}

static void load(const char *path)
{
    check(weir_program_load(path, &program));
    size_t output_count = weir_program_output_count(program);
    if (weir_program_input_count(program) != 1 || !output_count || output_count > MOST_OUTPUTS)
        fail("the model must have one input, and 1 to 16 outputs");
    const weir_port *input = weir_program_input(program, 0);
    dtype = weir_port_dtype(input);
    rank = weir_port_rank(input);
    for (int axis = 1; axis < rank; axis++)
        if ((one_row.dims[axis] = weir_port_dim(input, axis)) <= 0)
            fail("only the first size may be open: compile with --dim");
    weir_tensor *row;
    check(weir_tensor_create(dtype, rank, one_row.dims, &row));
    row_bytes = weir_tensor_byte_count(row);
    weir_tensor_release(row);
}

/* A run that fails ends only its own request. */
static void answer(FILE *client, void *rows, size_t row_count)
{
    struct shape shape = one_row;
    shape.dims[0] = (int64_t)row_count;
    weir_tensor *input, *outputs[MOST_OUTPUTS] = {0};
    size_t output_count = weir_program_output_count(program);
    weir_status status = weir_tensor_wrap(dtype, rank, shape.dims, rows, &input);
    if (!status)
        status = weir_call(NULL, program, &input, 1, outputs, output_count);
    if (status) {
        fprintf(client, "error: %s\n", weir_status_message(status));
    } else {
        fputs("ok\n", client);
        fwrite(weir_tensor_data(outputs[0]), 1, weir_tensor_byte_count(outputs[0]), client);
    }
    weir_status_free(status);
    weir_tensor_release(input);
    for (size_t i = 0; i < output_count; i++)
        weir_tensor_release(outputs[i]);
}

static void *serve(void *client)
{
    void *rows = malloc(MOST_BYTES);
    ssize_t size = rows ? recv(fileno(client), rows, MOST_BYTES, MSG_WAITALL) : -1;
    if (size < 0 || size == MOST_BYTES || (size_t)size % row_bytes)
        fprintf(client, "error: send whole rows of %zu bytes, under 16 MiB in all\n", row_bytes);
    else
        answer(client, rows, (size_t)size / row_bytes);
    free(rows);
    fclose(client);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("usage: serve MODEL.weir SOCKET");
    load(argv[1]);
    signal(SIGPIPE, SIG_IGN); /* A client may leave early. */

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t room = sizeof address.sun_path;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (listener < 0 || (size_t)snprintf(address.sun_path, room, "%s", argv[2]) >= room ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN))
        fail("cannot listen there: name a short path that does not exist");
    puts("listening");
    fflush(stdout);

    for (;;) {
        int connection = accept(listener, NULL, NULL);
        FILE *client = connection < 0 ? NULL : fdopen(connection, "w");
        pthread_t thread;
        if (!client || pthread_create(&thread, NULL, serve, client))
            fail("cannot take another client");
        pthread_detach(thread);
    }
}
