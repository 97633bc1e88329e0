/* Runs a linked model and a freshly compiled one on the default pool, then prints how many threads
 * the process has and how many that pool may have. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/compile.h>
#include <weir/import.h>

extern const void *const model_executable;
extern const size_t model_executable_size;

static void check(weir_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", weir_status_message(status));
        exit(1);
    }
}

/* A submitted run, unlike a call, always needs a worker. */
static void run(weir_program *program)
{
    weir_tensor *image;
    weir_run *r;
    check(weir_tensor_create(WEIR_F32, 4, (int64_t[]){4096, 3, 12, 12}, &image));
    memset(weir_tensor_data(image), 0, weir_tensor_byte_count(image));
    check(weir_submit(NULL, program, &image, 1, &r));
    check(weir_run_wait_for(r, 60000000000));
    weir_run_release(r);
    weir_tensor_release(image);
    weir_program_release(program);
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        exit(1);
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(int argc, char **argv)
{
    weir_graph *graph;
    weir_program *compiled, *linked;
    check(weir_import(argv[argc - 1], &graph));
    check(weir_compile(graph, NULL, &compiled));
    check(weir_program_load_memory(model_executable, model_executable_size, &linked));
    run(compiled);
    run(linked);
    printf("%d %d\n", count_threads(), weir_pool_thread_count(NULL));
    return 0;
}
