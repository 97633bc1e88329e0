/* Runs a model once, from standard input to standard output.
 *
 * usage: first_result MODEL THREADS */
#include "engine.h"
#include "stream.h"

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("usage: first_result MODEL THREADS");
    engine_load(argv[1], atoi(argv[2]));
    engine_run(true);
    return 0;
}
