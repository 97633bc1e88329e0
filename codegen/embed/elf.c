/* Lays out an ELF object, an archive of it, and a shared object. */
#include "codegen/embed/elf.h"

#include <ar.h>
#include <elf.h>
#include <string.h>

/* The executable starts on a page of its own, as it does in a mapped `.weir` file. */
enum { EXECUTABLE_ALIGNMENT = 4096 };

typedef struct machine {
    uint16_t number;
    uint32_t absolute, relative; /* relocations of a 64-bit address */
    size_t largest_page;
    const char *section; /* for the executable */
    uint64_t section_flags;
} machine;

/* Linkers put x86-64's large sections beyond the 2 GiB in which code must reach its data. */
enum { SECTION_IS_LARGE = 0x10000000 };

static const machine *machine_of(format_arch arch)
{
    static const machine x86_64 = {EM_X86_64, R_X86_64_64, R_X86_64_RELATIVE,
                                   4096,      ".lrodata",  SHF_ALLOC | SECTION_IS_LARGE};
    static const machine aarch64 = {EM_AARCH64, R_AARCH64_ABS64, R_AARCH64_RELATIVE,
                                    65536,      ".rodata",       SHF_ALLOC};
    return arch == FORMAT_ARCH_X86_64 ? &x86_64 : &aarch64;
}

/* What the two symbols name. */
typedef struct descriptor {
    uint64_t address, size;
} descriptor;

/* ---- Sections ----------------------------------------------------------------------------- */

enum { MAX_SECTIONS = 10, MAX_SEGMENTS = 6 };

/* Room for every header comes first, and then the sections in the order of their numbers. */
typedef struct headers {
    Elf64_Ehdr file;
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Shdr sections[MAX_SECTIONS];
} headers;

typedef struct elf {
    const machine *machine;
    headers h;
    buffer bytes, section_names;
} elf;

static uint32_t add_string(buffer *table, const char *text, const char *suffix)
{
    if (!table->size)
        buffer_extend(table, 1);
    size_t offset = table->size;
    buffer_printf(table, "%s%s", text, suffix);
    buffer_extend(table, 1);
    return (uint32_t)offset;
}

static void pad(buffer *b, size_t alignment)
{
    buffer_extend(b, align_up(b->size, alignment) - b->size);
}

static elf start_file(arena *a, format_arch arch, uint16_t type)
{
    elf f = {.machine = machine_of(arch), .bytes = {.arena = a}, .section_names = {.arena = a}};
    f.h.file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = type,
        .e_machine = f.machine->number,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(headers, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
    };
    buffer_extend(&f.bytes, sizeof f.h);
    return f;
}

/* A loaded section's address is its offset. With no `contents`, only its header is added. */
static void add_section(elf *f, int number, const char *name, const void *contents, size_t size,
                        Elf64_Shdr section)
{
    pad(&f->bytes, section.sh_addralign);
    section.sh_name = add_string(&f->section_names, name, "");
    section.sh_offset = f->bytes.size;
    section.sh_size = size;
    if (f->h.file.e_type == ET_DYN && section.sh_flags & SHF_ALLOC)
        section.sh_addr = section.sh_offset;
    if (contents)
        buffer_append(&f->bytes, contents, size);
    f->h.sections[number] = section;
}

static void fill_section(elf *f, int number, const void *contents)
{
    const Elf64_Shdr *section = &f->h.sections[number];
    memcpy(f->bytes.bytes + section->sh_offset, contents, section->sh_size);
}

static void add_strings(elf *f, int number, const char *name, const buffer *table, uint64_t flags)
{
    add_section(f, number, name, table->bytes, table->size,
                (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_flags = flags, .sh_addralign = 1});
}

static Elf64_Shdr table_of(uint32_t type, size_t row_bytes, uint64_t flags, uint32_t link,
                           uint32_t info)
{
    return (Elf64_Shdr){.sh_type = type,
                        .sh_flags = flags,
                        .sh_link = link,
                        .sh_info = info,
                        .sh_addralign = 8,
                        .sh_entsize = row_bytes};
}

static void add_descriptor(elf *f, int number, const embedding *e)
{
    add_section(f, number, ".data.rel.ro", &(descriptor){.size = e->size}, sizeof(descriptor),
                table_of(SHT_PROGBITS, 0, SHF_ALLOC | SHF_WRITE, 0, 0));
}

/* The last two sections: the names of all of them, then the executable. */
static void end_sections(elf *f, int names, int executable, const embedding *e)
{
    uint32_t own_name = add_string(&f->section_names, ".shstrtab", "");
    uint32_t executable_name = add_string(&f->section_names, f->machine->section, "");
    f->h.sections[names] = (Elf64_Shdr){.sh_name = own_name,
                                        .sh_type = SHT_STRTAB,
                                        .sh_offset = f->bytes.size,
                                        .sh_size = f->section_names.size,
                                        .sh_addralign = 1};
    buffer_append(&f->bytes, f->section_names.bytes, f->section_names.size);

    bool is_loaded = f->h.file.e_type == ET_DYN;
    pad(&f->bytes, is_loaded ? f->machine->largest_page : EXECUTABLE_ALIGNMENT);
    f->h.sections[executable] = (Elf64_Shdr){.sh_name = executable_name,
                                             .sh_type = SHT_PROGBITS,
                                             .sh_flags = f->machine->section_flags,
                                             .sh_addr = is_loaded ? f->bytes.size : 0,
                                             .sh_offset = f->bytes.size,
                                             .sh_size = e->size,
                                             .sh_addralign = EXECUTABLE_ALIGNMENT};
    f->h.file.e_shstrndx = (uint16_t)names;
    f->h.file.e_shnum = (uint16_t)(max_i64(names, executable) + 1);
}

static buffer end_file(elf *f)
{
    memcpy(f->bytes.bytes, &f->h, sizeof f->h);
    return f->bytes;
}

/* The symbols for the two fields of a descriptor that is at `address` of `section`. */
static void name_descriptor(Elf64_Sym out_symbols[2], buffer *strings, const embedding *e,
                            uint16_t section, uint64_t address, unsigned char visibility)
{
    static const char *const suffixes[] = {EMBED_BYTES_SUFFIX, EMBED_SIZE_SUFFIX};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        out_symbols[i] = (Elf64_Sym){.st_name = add_string(strings, e->name, suffixes[i]),
                                     .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                     .st_other = visibility,
                                     .st_shndx = section,
                                     .st_value = address + i * sizeof(uint64_t),
                                     .st_size = sizeof(uint64_t)};
}

/* ---- Objects ------------------------------------------------------------------------------ */

/* Says that the object has no code to spoil the branch protection of the program that links it:
 * IBT and SHSTK on x86-64, BTI and PAC on AArch64. */
static void add_property_note(elf *f, int number)
{
    struct {
        Elf64_Nhdr header;
        char owner[4];
        uint32_t property, size, features, padding;
    } note = {.header = {.n_namesz = 4, .n_descsz = 16, .n_type = NT_GNU_PROPERTY_TYPE_0},
              .owner = "GNU",
              .property = f->machine->number == EM_X86_64 ? GNU_PROPERTY_X86_FEATURE_1_AND
                                                          : GNU_PROPERTY_AARCH64_FEATURE_1_AND,
              .size = 4,
              .features = 3};
    add_section(f, number, ".note.gnu.property", &note, sizeof note,
                table_of(SHT_NOTE, 0, SHF_ALLOC, 0, 0));
}

buffer elf_object_start(arena *a, const embedding *e)
{
    enum { DATA = 1, RELOCATIONS, SYMBOLS, STRINGS, PROPERTIES, STACK, NAMES, EXECUTABLE };
    enum { EXECUTABLE_SYMBOL = 1, FIRST_GLOBAL };
    elf f = start_file(a, e->arch, ET_REL);

    /* Hidden, so that two libraries which each link a model of this name keep their own. */
    buffer strings = {.arena = a};
    Elf64_Sym symbols[FIRST_GLOBAL + 2] = {
        [EXECUTABLE_SYMBOL] = {.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION),
                               .st_shndx = EXECUTABLE}};
    name_descriptor(symbols + FIRST_GLOBAL, &strings, e, DATA, 0, STV_HIDDEN);
    Elf64_Rela relocation = {.r_info = ELF64_R_INFO(EXECUTABLE_SYMBOL, f.machine->absolute)};

    add_descriptor(&f, DATA, e);
    add_section(&f, RELOCATIONS, ".rela.data.rel.ro", &relocation, sizeof relocation,
                table_of(SHT_RELA, sizeof relocation, SHF_INFO_LINK, SYMBOLS, DATA));
    add_section(&f, SYMBOLS, ".symtab", symbols, sizeof symbols,
                table_of(SHT_SYMTAB, sizeof *symbols, 0, STRINGS, FIRST_GLOBAL));
    add_strings(&f, STRINGS, ".strtab", &strings, 0);
    add_property_note(&f, PROPERTIES);
    add_section(&f, STACK, ".note.GNU-stack", NULL, 0,
                (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = 1});
    end_sections(&f, NAMES, EXECUTABLE, e);
    return end_file(&f);
}

/* ---- Archives ----------------------------------------------------------------------------- */

/* With no date or owner, so that the bytes depend on the contents alone. */
static void start_member(buffer *archive, const char *name, size_t size)
{
    buffer_printf(archive, "%-16s%-12d%-6d%-6d%-8o%-10zu" ARFMAG, name, 0, 0, 0, 0644u, size);
}

buffer elf_archive_start(arena *a, const embedding *e)
{
    buffer object = elf_object_start(a, e);

    /* The index: big-endian words for the count of symbols and the member of each; then names. */
    uint32_t words[3];
    buffer names = {.arena = a};
    buffer_printf(&names, "%s" EMBED_BYTES_SUFFIX "%c%s" EMBED_SIZE_SUFFIX "%c", e->name, 0,
                  e->name, 0);
    pad(&names, 2);
    size_t index_size = sizeof words + names.size;
    words[0] = __builtin_bswap32(2);
    words[1] = words[2] =
        __builtin_bswap32((uint32_t)(SARMAG + sizeof(struct ar_hdr) + index_size));

    buffer archive = {.arena = a};
    buffer_append(&archive, ARMAG, SARMAG);
    start_member(&archive, "/", index_size);
    buffer_append(&archive, words, sizeof words);
    buffer_append(&archive, names.bytes, names.size);
    start_member(&archive, arena_printf(a, "%.13s.o/", e->name), object.size + e->size);
    buffer_append(&archive, object.bytes, object.size);
    return archive;
}

/* ---- Shared objects ----------------------------------------------------------------------- */

static void add_segment(elf *f, uint32_t type, uint32_t flags, uint64_t start, uint64_t size)
{
    f->h.file.e_phoff = offsetof(headers, segments);
    f->h.file.e_phentsize = sizeof(Elf64_Phdr);
    f->h.segments[f->h.file.e_phnum++] = (Elf64_Phdr){
        .p_type = type,
        .p_flags = flags,
        .p_offset = start,
        .p_vaddr = start,
        .p_paddr = start,
        .p_filesz = size,
        .p_memsz = size,
        .p_align = type == PT_LOAD ? f->machine->largest_page : 8,
    };
}

/* One bucket, whose chain holds both symbols. */
static void add_hash_table(elf *f, int number, uint32_t symbols)
{
    static const uint32_t table[] = {1, 3, /* bucket */ 1, /* chain */ 0, 2, 0};
    add_section(f, number, ".hash", table, sizeof table,
                table_of(SHT_HASH, sizeof *table, SHF_ALLOC, symbols, 0));
}

buffer elf_shared_object_start(arena *a, const embedding *e)
{
    enum { HASH = 1, SYMBOLS, RELOCATIONS, STRINGS, DYNAMIC, DATA, EXECUTABLE, NAMES };
    enum { DYNAMIC_ROWS = 10 };
    elf f = start_file(a, e->arch, ET_DYN);
    const Elf64_Shdr *at = f.h.sections;
    size_t page = f.machine->largest_page;

    buffer strings = {.arena = a};
    Elf64_Sym symbols[3] = {0};
    name_descriptor(symbols + 1, &strings, e, DATA, 0, STV_DEFAULT);
    uint32_t own_name = add_string(&strings, e->file_name, "");

    /* Whatever holds an address is filled in once all are known. */
    add_hash_table(&f, HASH, SYMBOLS);
    add_section(&f, SYMBOLS, ".dynsym", symbols, sizeof symbols,
                table_of(SHT_DYNSYM, sizeof *symbols, SHF_ALLOC, STRINGS, 1));
    add_section(&f, RELOCATIONS, ".rela.dyn", &(Elf64_Rela){0}, sizeof(Elf64_Rela),
                table_of(SHT_RELA, sizeof(Elf64_Rela), SHF_ALLOC, SYMBOLS, 0));
    add_strings(&f, STRINGS, ".dynstr", &strings, SHF_ALLOC);
    add_segment(&f, PT_LOAD, PF_R, 0, f.bytes.size);
    pad(&f.bytes, page);
    add_section(&f, DYNAMIC, ".dynamic", (Elf64_Dyn[DYNAMIC_ROWS]){0},
                sizeof(Elf64_Dyn[DYNAMIC_ROWS]),
                table_of(SHT_DYNAMIC, sizeof(Elf64_Dyn), SHF_ALLOC | SHF_WRITE, STRINGS, 0));
    add_descriptor(&f, DATA, e);
    end_sections(&f, NAMES, EXECUTABLE, e);

    symbols[1].st_value += at[DATA].sh_addr;
    symbols[2].st_value += at[DATA].sh_addr;
    fill_section(&f, SYMBOLS, symbols);
    fill_section(&f, RELOCATIONS,
                 &(Elf64_Rela){.r_offset = at[DATA].sh_addr,
                               .r_info = ELF64_R_INFO(0, f.machine->relative),
                               .r_addend = (Elf64_Sxword)at[EXECUTABLE].sh_addr});
    fill_section(&f, DYNAMIC,
                 (Elf64_Dyn[DYNAMIC_ROWS]){
                     {DT_SONAME, {own_name}},
                     {DT_HASH, {at[HASH].sh_addr}},
                     {DT_SYMTAB, {at[SYMBOLS].sh_addr}},
                     {DT_SYMENT, {sizeof(Elf64_Sym)}},
                     {DT_STRTAB, {at[STRINGS].sh_addr}},
                     {DT_STRSZ, {at[STRINGS].sh_size}},
                     {DT_RELA, {at[RELOCATIONS].sh_addr}},
                     {DT_RELASZ, {at[RELOCATIONS].sh_size}},
                     {DT_RELAENT, {sizeof(Elf64_Rela)}},
                     {DT_NULL, {0}},
                 });

    /* The writable page is whole, so that the loader can seal it after the one relocation. */
    add_segment(&f, PT_LOAD, PF_R | PF_W, at[DYNAMIC].sh_addr, page);
    add_segment(&f, PT_LOAD, PF_R, at[EXECUTABLE].sh_addr, e->size);
    add_segment(&f, PT_DYNAMIC, PF_R | PF_W, at[DYNAMIC].sh_addr, at[DYNAMIC].sh_size);
    add_segment(&f, PT_GNU_RELRO, PF_R, at[DYNAMIC].sh_addr, page);
    add_segment(&f, PT_GNU_STACK, PF_R | PF_W, 0, 0);
    return end_file(&f);
}
