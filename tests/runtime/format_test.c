/* What lets the format grow, and which blocks a load checks. */
#include "runtime/base/hash.h"
#include "runtime/loaded.h"
#include "runtime/program.h"
#include "tests/runtime/samples.h"
#include "tests/runtime/stored.h"

#include <stdlib.h>

static weir_status try_loading(asm_bytes file, const char *variant_name)
{
    weir_program *program;
    TRY(sample_load_bytes(file.bytes, file.size, &program));
    assert_string_equal(program->e.variant->name, variant_name);
    weir_program_release(program);
    return NULL;
}

/* A copy of a file of one variant, in which each of `variants` lists its first `table_count`
 * tables. Any beyond those of today hold the old header. */
static asm_bytes reindex(asm_bytes file, const format_variant *variants, uint16_t variant_count,
                         uint16_t table_count)
{
    enum { ROOM = 4096 };
    const asm_index *old = (asm_index *)file.bytes;
    format_header header = old->header;
    header.variant_count = variant_count;
    header.table_count = table_count;
    header.body_size += ROOM;

    asm_bytes copy = {.size = format_sealed_size(header.body_size)};
    copy.bytes = calloc(copy.size, 1);
    memcpy(copy.bytes + ROOM, file.bytes, old->header.body_size);
    char *cursor = mempcpy(copy.bytes, &header, sizeof header);
    cursor = mempcpy(cursor, variants, variant_count * sizeof *variants);
    for (int i = 0; i < variant_count * table_count; i++) {
        int id = i % table_count;
        format_table table = id < FORMAT_TABLE_COUNT ? old->tables[id] : (format_table){0, 7};
        table.offset += ROOM;
        cursor = mempcpy(cursor, &table, sizeof table);
    }
    asm_seal(copy);
    return copy;
}

static const format_variant later[] = {{0, 77, "riscv"},
                                       {UINT64_C(1) << 40, ASM_ARCH, "future"},
                                       {0, ASM_ARCH, "first"},
                                       {0, ASM_ARCH, "second"}};

TEST(unknown_variants_and_tables_are_passed_over)
{
    asm_bytes file = sample_control_flow(0);
    asm_bytes grown = reindex(file, later, COUNT_OF(later), FORMAT_TABLE_COUNT + 3);
    ASSERT_OK(try_loading(grown, "first"));
    asm_bytes foreign = reindex(file, later, 2, FORMAT_TABLE_COUNT);
    ASSERT_FAILS(try_loading(foreign, ""), WEIR_UNSUPPORTED,
                 "riscv needs a CPU of another architecture, and future needs a newer Weir");
    free(file.bytes);
    free(grown.bytes);
    free(foreign.bytes);
}

/* A program that does nothing, with constants of the given numbers of blocks. */
static asm_bytes weighty_file(size_t used_blocks, size_t unused_blocks)
{
    assembly a = {0};
    asm_string(&a, "");
    if (used_blocks)
        asm_constant(&a, NULL, used_blocks * FORMAT_BLOCK);
    if (unused_blocks)
        asm_add(&a, FORMAT_CONSTANTS, NULL, unused_blocks * FORMAT_BLOCK);
    asm_begin_plan(&a);
    asm_end_plan(&a, FORMAT_NONE);
    return asm_finish(&a);
}

TEST(tables_that_a_file_does_not_list_are_empty)
{
    asm_bytes idle = weighty_file(0, 0), busy = sample_control_flow(0);
    asm_bytes short_idle = reindex(idle, &later[2], 1, FORMAT_PLANS + 1);
    asm_bytes short_busy = reindex(busy, &later[2], 1, FORMAT_CONSTANTS);
    ASSERT_OK(try_loading(short_idle, "first"));
    ASSERT_FAILS(try_loading(short_busy, ""), WEIR_BAD_FILE, "past the end of the constants");
    free(idle.bytes);
    free(busy.bytes);
    free(short_idle.bytes);
    free(short_busy.bytes);
}

TEST(the_blocks_of_used_weights_are_checked_and_no_others)
{
    enum { USED = 130, UNUSED = 3 }; /* enough for two threads */
    asm_bytes file = weighty_file(USED, UNUSED);
    size_t first = ((asm_index *)file.bytes)->tables[FORMAT_CONSTANTS].offset;
    size_t end = first + (size_t)USED * FORMAT_BLOCK, span = FORMAT_BLOCK;
    size_t sums = ((asm_index *)file.bytes)->header.body_size;
    const size_t checked[] = {first,     span - 1,      span,    32 * span - 1,
                              32 * span, 97 * span + 5, end - 1, sums + sizeof(uint64_t[USED])};
    for (size_t i = 0; i < COUNT_OF(checked); i++) {
        file.bytes[checked[i]] ^= 0x10;
        ASSERT_FAILS(try_loading(file, ""), WEIR_BAD_FILE, "checksum");
        file.bytes[checked[i]] ^= 0x10;
    }
    file.bytes[end + span] ^= 0x10;
    ASSERT_OK(try_loading(file, "assembled"));
    free(file.bytes);
}

TEST(a_file_of_version_1_still_runs)
{
    weir_program *program;
    ASSERT_OK(weir_program_load("tests/runtime/stored/version1.weir", &program));
    stored_check_version1(program);
}

TEST(the_fast_hash_is_xxh3)
{
    static uint64_t words[FORMAT_BLOCK / 8 + 1];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = random_next(&seed);
    for (size_t size = 0; size <= FORMAT_BLOCK; size += 1 + size / 8)
        assert_int_equal(hash_block((char *)words + size % 8, size),
                         XXH3_64bits((char *)words + size % 8, size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_variants_and_tables_are_passed_over),
        cmocka_unit_test(tables_that_a_file_does_not_list_are_empty),
        cmocka_unit_test(the_blocks_of_used_weights_are_checked_and_no_others),
        cmocka_unit_test(a_file_of_version_1_still_runs),
        cmocka_unit_test(the_fast_hash_is_xxh3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
