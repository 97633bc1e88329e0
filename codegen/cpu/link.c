/* Lays out the sections of an ELF object in the image and resolves its relocations. */
#include "codegen/cpu/link.h"

#include "runtime/format.h"
#include "runtime/program.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

/* An import is a stub of code, and after it the slot through which that jumps. */
enum { STUB_BYTES = 8, SLOT_BYTES = 8 };

typedef struct architecture {
    Elf64_Half machine;
    uint8_t stub[STUB_BYTES];
    /* Patches `place`, given its distance to the symbol plus addend. False if it cannot. */
    bool (*relocate)(uint32_t type, char *place, int64_t distance);
} architecture;

static bool set_word(char *place, int64_t distance)
{
    int32_t word = (int32_t)distance;
    memcpy(place, &word, sizeof word);
    return word == distance;
}

static bool relocate_x86_64(uint32_t type, char *place, int64_t distance)
{
    return (type == R_X86_64_PC32 || type == R_X86_64_PLT32) && set_word(place, distance);
}

/* Puts the low `width` bits of `value` at bit `shift` of an instruction. */
static void set_field(char *place, int shift, int width, int64_t value)
{
    uint32_t instruction, mask = (UINT32_C(1) << width) - 1;
    memcpy(&instruction, place, sizeof instruction);
    instruction = (instruction & ~(mask << shift)) | ((uint32_t)value & mask) << shift;
    memcpy(place, &instruction, sizeof instruction);
}

static bool fits(int64_t distance, int signed_bits)
{
    int64_t limit = INT64_C(1) << (signed_bits - 1);
    return -limit <= distance && distance < limit;
}

static bool relocate_aarch64(uint32_t type, char *place, int64_t distance)
{
    switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        set_field(place, 0, 26, distance >> 2);
        return fits(distance, 28);
    case R_AARCH64_LD_PREL_LO19:
        set_field(place, 5, 19, distance >> 2);
        return fits(distance, 21) && distance % 4 == 0;
    case R_AARCH64_ADR_PREL_LO21:
        set_field(place, 29, 2, distance);
        set_field(place, 5, 19, distance >> 2);
        return fits(distance, 21);
    case R_AARCH64_PREL32:
        return set_word(place, distance);
    default:
        return false;
    }
}

static const architecture architectures[] = {
    {EM_X86_64, {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc} /* jmp *2(%rip) */, relocate_x86_64},
    {EM_AARCH64, {0x50, 0, 0, 0x58, 0, 2, 0x1f, 0xd6} /* ldr x16, .+8; br x16 */, relocate_aarch64},
};

typedef struct linker {
    code_image *image;
    const architecture *architecture;
    const char *object;
    const Elf64_Shdr *sections;
    size_t section_count;
    size_t *section_offsets; /* in the image */
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *symbol_names;
} linker;

static const void *contents(const linker *l, const Elf64_Shdr *section)
{
    return l->object + section->sh_offset;
}

static size_t append_aligned(buffer *image, const void *bytes, size_t size, size_t alignment)
{
    size_t offset = align_up(image->size, alignment ? alignment : 1);
    buffer_extend(image, offset - image->size);
    buffer_append(image, bytes, size);
    return offset;
}

static weir_status place_sections(linker *l)
{
    for (size_t i = 0; i < l->section_count; i++) {
        const Elf64_Shdr *section = &l->sections[i];
        if (section->sh_type == SHT_SYMTAB) {
            l->symbols = contents(l, section);
            l->symbol_count = section->sh_size / sizeof(Elf64_Sym);
            l->symbol_names = contents(l, &l->sections[section->sh_link]);
        }
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        if (section->sh_flags & SHF_WRITE || section->sh_addralign > FORMAT_ALIGNMENT)
            return status_new(WEIR_INTERNAL, "cannot link a writable or over-aligned section");
        l->section_offsets[i] = append_aligned(&l->image->bytes, contents(l, section),
                                               section->sh_size, section->sh_addralign);
    }
    return l->symbols ? NULL : status_new(WEIR_INTERNAL, "the object has no symbols");
}

static weir_status find_stub(const linker *l, const char *name, size_t *out_offset)
{
    code_image *image = l->image;
    for (size_t i = 0; i < image->imports.count; i++) {
        if (strcmp(image->imports.items[i].name, name) == 0) {
            *out_offset = image->imports.items[i].offset - STUB_BYTES;
            return NULL;
        }
    }
    if (!runtime_import(name))
        return status_new(WEIR_INTERNAL, "the code calls \"%s\", which the runtime lacks", name);

    arena *a = image->bytes.arena;
    *out_offset = append_aligned(&image->bytes, l->architecture->stub, STUB_BYTES, SLOT_BYTES);
    VEC_PUSH(a, &image->imports,
             (code_import){arena_printf(a, "%s", name), (uint32_t)image->bytes.size});
    buffer_extend(&image->bytes, SLOT_BYTES);
    return NULL;
}

static weir_status find_symbol(const linker *l, const Elf64_Sym *symbol, size_t *out_offset)
{
    const char *name = l->symbol_names + symbol->st_name;
    if (symbol->st_shndx == SHN_UNDEF)
        return find_stub(l, name, out_offset);
    if (symbol->st_shndx >= l->section_count)
        return status_new(WEIR_INTERNAL, "the symbol \"%s\" is in no section", name);
    *out_offset = l->section_offsets[symbol->st_shndx] + symbol->st_value;
    return NULL;
}

static weir_status apply_relocations(const linker *l, const Elf64_Shdr *table)
{
    const Elf64_Rela *rows = contents(l, table);
    for (size_t i = 0; i < table->sh_size / sizeof *rows; i++) {
        size_t symbol = 0, place = l->section_offsets[table->sh_info] + rows[i].r_offset;
        TRY(find_symbol(l, &l->symbols[ELF64_R_SYM(rows[i].r_info)], &symbol));
        uint32_t type = ELF64_R_TYPE(rows[i].r_info);
        int64_t distance = (int64_t)symbol + rows[i].r_addend - (int64_t)place;
        if (!l->architecture->relocate(type, l->image->bytes.bytes + place, distance))
            return status_new(WEIR_INTERNAL,
                              "cannot link a relocation of type %u over %" PRId64 " bytes", type,
                              distance);
    }
    return NULL;
}

static weir_status record_kernel(const linker *l, const char *name)
{
    for (size_t i = 0; i < l->symbol_count; i++) {
        const Elf64_Sym *symbol = &l->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
            continue;
        size_t offset = 0;
        TRY(find_symbol(l, symbol, &offset));
        arena *a = l->image->bytes.arena;
        VEC_PUSH(a, &l->image->kernels,
                 (code_kernel){arena_printf(a, "%s", name), (uint32_t)offset,
                               (uint32_t)symbol->st_size});
        return NULL;
    }
    return status_new(WEIR_INTERNAL, "the object defines no function");
}

weir_status link_kernel(code_image *image, const char *name, const void *object)
{
    const Elf64_Ehdr *header = object;
    linker l = {
        .image = image,
        .object = object,
        .sections = (const void *)((const char *)object + header->e_shoff),
        .section_count = header->e_shnum,
        .section_offsets = ARENA_ARRAY(image->bytes.arena, size_t, header->e_shnum),
    };
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (architectures[i].machine == header->e_machine)
            l.architecture = &architectures[i];
    if (!l.architecture)
        return status_new(WEIR_INTERNAL, "cannot link for ELF machine %d", header->e_machine);

    /* A caller built with Clang's UBSan reads the bytes before a function. */
    if (!image->bytes.size)
        buffer_extend(&image->bytes, FORMAT_ALIGNMENT);
    TRY(place_sections(&l));
    TRY(record_kernel(&l, name));
    for (size_t i = 0; i < l.section_count; i++) {
        const Elf64_Shdr *section = &l.sections[i];
        if (section->sh_type == SHT_RELA && l.sections[section->sh_info].sh_flags & SHF_ALLOC)
            TRY(apply_relocations(&l, section));
    }
    if (image->bytes.size > INT32_MAX)
        return status_new(WEIR_UNSUPPORTED, "the model needs more than 2 GiB of machine code");
    return NULL;
}
