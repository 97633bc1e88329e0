/* Runs a model once, from standard input to standard output.
 *
 * usage: first_result [MODEL [THREADS]] */
#include "engine.h"
#include "stream.h"

int main(int argc, char **argv)
{
    engine_load(argc > 1 ? argv[1] : NULL, argc > 2 ? (int)read_number(argv[2]) : 0);
    engine_run(true);
    return 0;
}
