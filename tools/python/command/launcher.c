/* Starts the command. It also brings in the libraries that only the command uses. */
#include "command.h"

int main(int argc, char **argv)
{
    return weir_command(argc, argv);
}
