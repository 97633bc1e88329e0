/* Rewrites slots of a library's table of imported functions. */
#include "codegen/cuda/shield.h"

#include "runtime/base/resident.h"
#include "runtime/base/sync.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static _Thread_local bool thread_is_shielded;

void shield_thread(bool is_shielded)
{
    thread_is_shielded = is_shielded;
}

static int filter_setrlimit(int resource, const struct rlimit *limit)
{
    return thread_is_shielded ? 0 : setrlimit(resource, limit);
}

static sighandler_t filter_signal(int number, sighandler_t handler)
{
    return thread_is_shielded ? SIG_DFL : signal(number, handler);
}

static uintptr_t dynamic_entry(const struct link_map *library, int64_t tag)
{
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

/* Some loaders make these absolute, and some do not. */
static const void *dynamic_table(const struct link_map *library, int64_t tag)
{
    uintptr_t address = dynamic_entry(library, tag);
    return (const void *)(address < library->l_addr ? library->l_addr + address : address);
}

void shield_filter_library(void *library)
{
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return;
    const Elf64_Rela *imports = dynamic_table(map, DT_JMPREL);
    const Elf64_Sym *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    for (size_t i = 0; i < dynamic_entry(map, DT_PLTRELSZ) / sizeof *imports; i++) {
        const char *name = names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name;
        uintptr_t filter = strcmp(name, "signal") == 0      ? (uintptr_t)filter_signal
                           : strcmp(name, "setrlimit") == 0 ? (uintptr_t)filter_setrlimit
                                                            : 0;
        if (!filter)
            continue;
        uintptr_t slot = map->l_addr + imports[i].r_offset, page = (uintptr_t)getpagesize();
        resident_stay_loaded();
        if (mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE) == 0)
            sync_store((atomic_word *)slot, filter);
    }
}
