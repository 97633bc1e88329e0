/* A host's plug-in that uses Weir, however that is linked, and leaves work in flight. */
#include <stdio.h>
#include <stdlib.h>
#include <weir/checkpoint.h>

enum { STEPS = 40 };

WEIR_API void start_work(void);

static void check(weir_status status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", weir_status_message(status));
    abort();
}

/* Runs model.weir STEPS times on a variable, and then saves that as done.safetensors. */
void start_work(void)
{
    weir_program *program;
    weir_tensor *zero;
    weir_variable *x;
    weir_run *save;
    check(weir_program_load("model.weir", &program));
    check(weir_tensor_create(WEIR_I64, 1, (int64_t[]){1}, &zero));
    *(int64_t *)weir_tensor_data(zero) = 0;
    check(weir_variable_create(zero, &x));
    for (int i = 0; i < STEPS; i++)
        check(weir_enqueue(NULL, program, &x, 1, &x, 1, NULL));
    check(weir_checkpoint_save("done.safetensors", WEIR_SAFETENSORS, (const char *[]){"x"}, &x, 1,
                               NULL, -1, &save));
    weir_run_release(save);
    weir_variable_release(x);
    weir_tensor_release(zero);
    weir_program_release(program);
}
