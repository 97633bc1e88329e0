/* `weir compile`: writes a model as a .weir file. */
#include "tools/weir/commands.h"
#include "tools/weir/model.h"
#include "tools/weir/paths.h"

weir_status command_compile(arena *a, const arguments *args)
{
    const char *file = model_file(a, args->paths.items[0]);
    TRY(check_destination(a, args->output, file));
    return model_save(a, args, file);
}
