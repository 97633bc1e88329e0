/* Lays the variants' tables out in one mapping, and has the weights computed after them. */
#include "codegen/write.h"

#include "codegen/weights.h"
#include "runtime/program.h"
#include "runtime/releases.h"

#include <string.h>

static void add_code(tables *t, const code_image *code)
{
    for (size_t i = 0; i < code->kernels.count; i++) {
        const code_kernel *kernel = &code->kernels.items[i];
        TABLES_ADD(t, FORMAT_KERNELS, format_kernel, kernel->offset, kernel->size,
                   tables_string(t, kernel->name));
    }
    for (size_t i = 0; i < code->imports.count; i++) {
        const code_import *import = &code->imports.items[i];
        TABLES_ADD(t, FORMAT_IMPORTS, format_import, tables_string(t, import->name),
                   import->offset);
    }
    t->rows[FORMAT_CODE] = code->bytes;
}

typedef struct {
    const compiled_variant *variants;
    size_t count;
    size_t table_count;
    format_table (*directory)[FORMAT_TABLE_COUNT];
    uint64_t weights_offset;
} layout;

static bool has_calls(const compiled_variant *variant)
{
    return variant->tables->rows[FORMAT_CALLS].size != 0;
}

/* Places every table but the constants. */
static layout lay_out(arena *a, const compiled_variant *variants, size_t count)
{
    layout l = {variants, count, FORMAT_CALLS, arena_alloc(a, count, sizeof *l.directory), 0};
    for (size_t i = 0; i < count; i++)
        if (has_calls(&variants[i]))
            l.table_count = FORMAT_MODULES;
    if (variants[0].target.cuda)
        l.table_count = FORMAT_TABLE_COUNT;
    uint64_t end = sizeof(format_header) +
                   count * (sizeof(format_variant) + l.table_count * sizeof(format_table));
    for (size_t i = 0; i < count; i++) {
        for (int id = 0; id < FORMAT_TABLE_COUNT; id++) {
            format_table *table = &l.directory[i][id];
            *table =
                (format_table){align_up(end, FORMAT_ALIGNMENT), variants[i].tables->rows[id].size};
            end = table->offset + table->size;
        }
    }
    l.weights_offset = align_up(end, FORMAT_ALIGNMENT);
    return l;
}

static void write_index(const layout *l, uint64_t body_size, void *bytes)
{
    format_header *header = bytes;
    *header = (format_header){.version = FORMAT_VERSION,
                              .variant_count = (uint16_t)l->count,
                              .table_count = (uint16_t)l->table_count,
                              .body_size = body_size};
    memcpy(header->magic, FORMAT_MAGIC, sizeof header->magic);
    format_variant *rows = (format_variant *)(header + 1);
    format_table *directory = (format_table *)(rows + l->count);
    for (size_t i = 0; i < l->count; i++) {
        rows[i] = target_describe(l->variants[i].target);
        rows[i].features |= has_calls(&l->variants[i]) ? FORMAT_FEATURE_CALLS : 0;
        rows[i].features |= l->variants[i].extensions;
        l->directory[i][FORMAT_CONSTANTS] =
            (format_table){l->weights_offset, body_size - l->weights_offset};
        memcpy(directory + i * l->table_count, l->directory[i], l->table_count * sizeof *directory);
    }
}

static void write_tables(const layout *l, char *bytes)
{
    for (size_t i = 0; i < l->count; i++) {
        for (int id = 0; id < FORMAT_TABLE_COUNT; id++) {
            const buffer *rows = &l->variants[i].tables->rows[id];
            if (rows->size)
                memcpy(bytes + l->directory[i][id].offset, rows->bytes, rows->size);
        }
    }
}

weir_status write_executable(arena *a, const weir_graph *source, const compiled_variant *variants,
                             size_t count, const weir_options *options, mapping *out_bytes)
{
    uint64_t unshared_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (variants[i].target.cpu)
            add_code(variants[i].tables, &variants[i].code);
        unshared_bytes += variants[i].tables->constant_bytes;
    }
    layout l = lay_out(a, variants, count);

    /* Room that sharing saves is mostly never touched, and is given back at the end. */
    mapping *file = ARENA_NEW(a, mapping);
    arena_defer(a, close_mapping, file);
    TRY(status_context(
        mapping_allocate(format_sealed_size(l.weights_offset + unshared_bytes), file),
        "for the executable's weights"));
    weight_store weights = {
        .arena = a, .source = source, .bytes = (char *)file->bytes + l.weights_offset};
    for (size_t i = 0; i < count; i++)
        TRY(weights_add(&weights, variants[i].tables, options));

    uint64_t body_size = l.weights_offset + weights.size;
    write_index(&l, body_size, file->bytes);
    write_tables(&l, file->bytes);
    format_seal(file->bytes);
    if (!mapping_resize(file, format_sealed_size(body_size)))
        return status_out_of_memory();
    *out_bytes = *file;
    *file = (mapping){0};
    return NULL;
}
