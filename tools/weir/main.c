/* The `weir` command: picks a command, and turns its outcome into an exit status. */
#include "tools/weir/commands.h"
#include "tools/weir/console.h"
#include "tools/weir/usage.h"

#include <signal.h>
#include <weir/operator.h>

enum { EXIT_OK = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef struct invocation {
    arena *arena;
    int argc;
    char **argv;
    int exit_status;
} invocation;

static weir_status dispatch(arena *a, const arguments *args, bool *out_passed)
{
    if (args->help) {
        print_help(args->command);
        return NULL;
    }
    if (args->version) {
        printf("weir %s\n", weir_version());
        return NULL;
    }
    for (size_t i = 0; i < args->plugins.count; i++)
        TRY(weir_operators_load(args->plugins.items[i]));
    switch (args->command) {
    case COMMAND_RUN:
        return command_run(a, args);
    case COMMAND_COMPILE:
        return command_compile(a, args);
    case COMMAND_BENCH:
        return command_bench(a, args);
    case COMMAND_INSPECT:
        return command_inspect(a, args);
    case COMMAND_DIFF:
        return command_diff(a, args, out_passed);
    case COMMAND_DEBUG:
        return command_debug(a, args, out_passed);
    case COMMAND_CACHE:
        return command_cache(a, args);
    default:
        return command_test(a, args, out_passed);
    }
}

static weir_status invoke(void *context)
{
    invocation *call = context;
    arena *a = call->arena;
    arguments args;
    weir_status status = arguments_parse(a, call->argc, call->argv, &args);
    if (status) {
        print_status(a, stderr, "error: ", "", status);
        fprintf(stderr, "For usage, run 'weir %s%s--help'.\n", commands[args.command].name,
                args.command ? " " : "");
        call->exit_status = EXIT_USAGE;
    } else {
        bool passed = true;
        status = dispatch(a, &args, &passed);
        if (!status)
            status = flush_stdout();
        if (status)
            print_status(a, stderr, "error: ", "", status);
        call->exit_status = passed && !status ? EXIT_OK : EXIT_FAILED;
    }
    weir_status_free(status);
    return NULL;
}

int main(int argc, char **argv)
{
    /* A closed pipe or a file-size limit becomes a failed write, which is cleaned up after. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    invocation call = {arena_new_root(), argc, argv, EXIT_FAILED};
    weir_status exhausted = call.arena ? arena_guard(invoke, &call) : status_out_of_memory();
    progress_clear();
    if (exhausted)
        fprintf(stderr, "error: %s\n", weir_status_message(exhausted));
    weir_status_free(exhausted);
    arena_free(call.arena);
    return call.exit_status;
}
