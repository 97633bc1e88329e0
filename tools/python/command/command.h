/* The wheel's `weir` command lives in the wheel's library, so that the two share one LLVM. */
#ifndef WEIR_PYTHON_COMMAND_H
#define WEIR_PYTHON_COMMAND_H

__attribute__((visibility("default"))) int weir_command(int argc, char **argv);

#endif
