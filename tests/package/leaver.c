/* Loads the library argv[1], and has two threads compile. After argv[2] microseconds it unloads the
 * library and returns from main, while they go on. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/compile.h>

static void *library;

#define FIND(name) __typeof__(name) *name##_found = (__typeof__(name) *)dlsym(library, #name)

static pthread_barrier_t have_looked;

static void *compile_for_ever(void *text)
{
    FIND(weir_graph_parse);
    FIND(weir_compile);
    FIND(weir_program_release);
    FIND(weir_status_message);
    pthread_barrier_wait(&have_looked);

    weir_graph *graph;
    weir_status status = weir_graph_parse_found(text, strlen(text), &graph);
    for (weir_program *program; !status; weir_program_release_found(program))
        status = weir_compile_found(graph, NULL, &program);
    if (!strstr(weir_status_message_found(status), "while the process exits"))
        fprintf(stderr, "%s\n", weir_status_message_found(status));
    return NULL;
}

/* It runs after the library's exit handlers, which gives the threads time to trip. */
static void dawdle(void)
{
    usleep(60000);
}

int main(int argc, char **argv)
{
    static char texts[][80] = {"weir 1 input x: f32[n, n] output y = exp(matmul(x, tanh(x)))",
                               "weir 1 input x: i32[n, n] output y = reduce(mul(x, x), max, [0])"};
    atexit(dawdle);
    if (argc != 3 || !(library = dlopen(argv[1], RTLD_NOW)))
        return 2;
    pthread_barrier_init(&have_looked, NULL, 3);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, compile_for_ever, texts[i]) != 0)
            return 2;
    }
    pthread_barrier_wait(&have_looked);
    usleep((useconds_t)strtoul(argv[2], NULL, 10));
    return dlclose(library);
}
