/* Exports the command's hidden `main`, which the build has renamed. */
#include "command.h"

int command_main(int argc, char **argv);

int weir_command(int argc, char **argv)
{
    return command_main(argc, argv);
}
