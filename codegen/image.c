/* Finds the loaded objects that hold Weir and LLVM, and reads their segments. */
#include "codegen/image.h"

#include "codegen/cpu/llvm.h"
#include "runtime/base/fork.h"

#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef ElfW(Phdr) segment;

typedef struct object {
    uintptr_t code; /* any address in it */
    uintptr_t base;
    const segment *first, *end;
} object;

static int match_object(struct dl_phdr_info *loaded, __attribute__((unused)) size_t size,
                        void *context)
{
    object *wanted = context;
    object o = {wanted->code, loaded->dlpi_addr, loaded->dlpi_phdr,
                loaded->dlpi_phdr + loaded->dlpi_phnum};
    for (const segment *s = o.first; s < o.end; s++) {
        if (s->p_type == PT_LOAD && o.code - (o.base + s->p_vaddr) < s->p_memsz) {
            *wanted = o;
            return true;
        }
    }
    return false;
}

static object objects[IMAGE_PART_COUNT];

/* Not on first use: the walk takes a lock of the loader's, which a fork would leave held. */
AT_LOAD static void find_objects(void)
{
    objects[IMAGE_WEIR].code = (uintptr_t)find_objects;
    objects[IMAGE_LLVM].code = llvm_code_address();
    for (image_part part = 0; part < IMAGE_PART_COUNT; part++)
        dl_iterate_phdr(match_object, &objects[part]);
}

/* ---- Build ids ---------------------------------------------------------------------------- */

static const void *find_id_note(const char *notes, const segment *s, size_t *out_size)
{
    size_t alignment = s->p_align == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= s->p_memsz;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t contents = align_up(at + sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            *out_size = note->n_descsz;
            return notes + contents;
        }
        at = align_up(contents + note->n_descsz, alignment);
    }
    return NULL;
}

const void *image_build_id(image_part part, size_t *out_size)
{
    const object *o = &objects[part];
    const void *id = NULL;
    *out_size = 0;
    for (const segment *s = o->first; s != o->end && !id; s++)
        if (s->p_type == PT_NOTE)
            id = find_id_note((const char *)(o->base + s->p_vaddr), s, out_size);
    return id;
}

weir_status image_check_build_ids(void)
{
    size_t size;
    for (image_part part = 0; part < IMAGE_PART_COUNT; part++)
        if (!image_build_id(part, &size))
            return status_new(
                WEIR_UNSUPPORTED,
                "%s was linked without --build-id, so its builds cannot be told apart",
                part == IMAGE_LLVM ? "LLVM" : "Weir");
    return NULL;
}

/* ---- Memory ------------------------------------------------------------------------------- */

/* Whether dropping the pages would lose something, as it would where a debugger has set a
 * breakpoint, or a packer or loader has put a copy of the code in place of the file. */
static bool may_have_private_pages(int page_map, uintptr_t first_page, size_t page_count)
{
    enum { BATCH = 1024, IS_OF_FILE = 61, IS_SWAPPED = 62, IS_PRESENT = 63 };
    uint64_t pages[BATCH];
    for (size_t done = 0; done < page_count; done += BATCH) {
        ssize_t size = min_i64(BATCH, (int64_t)(page_count - done)) * (ssize_t)sizeof *pages;
        if (pread(page_map, pages, (size_t)size, (off_t)((first_page + done) * sizeof *pages)) !=
            size)
            return true;
        for (const uint64_t *page = pages; page < pages + size / (ssize_t)sizeof *pages; page++)
            if ((*page >> IS_PRESENT | *page >> IS_SWAPPED) & ~(*page >> IS_OF_FILE) & 1)
                return true;
    }
    return false;
}

void image_drop_code(void)
{
    const object *o = &objects[IMAGE_LLVM];
    int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (page_map < 0)
        return;
    size_t page = (size_t)getpagesize();
    for (const segment *s = o->first; s != o->end; s++) {
        uintptr_t first = align_up(o->base + s->p_vaddr, page) / page;
        uintptr_t end = (o->base + s->p_vaddr + s->p_filesz) / page;
        if (s->p_type == PT_LOAD && !(s->p_flags & PF_W) && first < end &&
            !may_have_private_pages(page_map, first, end - first))
            madvise((void *)(first * page), (end - first) * page, MADV_DONTNEED);
    }
    close(page_map);
}

void image_release_memory(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    image_drop_code();
}
