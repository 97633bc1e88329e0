/* A host without Weir, which unloads ./plugin.so while that has work in flight. The work must
 * finish, and nothing that outlives the plug-in may call into it: neither the end of the thread
 * that used it, nor a fork, nor the exit. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *load(void)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    return plugin;
}

static void *use_and_unload(void *nothing)
{
    void *plugin = load();
    ((void (*)(void))dlsym(plugin, "start_work"))();
    dlclose(plugin);
    return nothing;
}

static void fork_and_wait(void)
{
    int outcome;
    if (fork() == 0)
        exit(0);
    if (wait(&outcome) < 0 || outcome != 0)
        abort();
}

int main(void)
{
    dlclose(load()); /* unused, so it may really go */
    fork_and_wait();

    pthread_t user;
    if (pthread_create(&user, NULL, use_and_unload, NULL) != 0)
        return 1;
    pthread_join(user, NULL);
    fork_and_wait();
    while (access("done.safetensors", F_OK) != 0)
        usleep(1000);

    use_and_unload(NULL); /* and the exit meets this work */
    return 0;
}
