/* Marks Weir's shared object as one that stays. Weir's own are linked that way, but libweir_rt.a
 * may be part of a host's plug-in. */
#include "runtime/base/resident.h"

#include "runtime/base/sync.h"

#include <dlfcn.h>
#include <link.h>

library_opener *resident_find_dlopen(void)
{
    return (library_opener *)dlsym(RTLD_DEFAULT, "dlopen");
}

void resident_stay_loaded(void)
{
    static atomic_word is_done;
    if (sync_load(&is_done))
        return;
    Dl_info symbol;
    struct link_map *object = NULL;
    library_opener *open_library = resident_find_dlopen();
    /* The main program has no name. */
    if (open_library && dladdr1(&is_done, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
        object->l_name[0])
        open_library(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    sync_store(&is_done, true);
}
