/* Loading executables, sound and damaged. */
#include "runtime/loaded.h"
#include "runtime/program.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/samples.h"

#include <math.h>
#include <stdlib.h>

static weir_status try_loading(asm_bytes file)
{
    weir_program *program;
    weir_status status = sample_load_bytes(file.bytes, file.size, &program);
    assert_true(!status != !program);
    weir_program_release(program);
    return status;
}

TEST(a_file_gives_its_signature_and_gets_its_imports)
{
    asm_bytes file = sample_control_flow(0);
    folder_write("a.weir", file.bytes, file.size);
    weir_program *program;
    ASSERT_OK(weir_program_load("a.weir", &program));
    const weir_port *control = weir_program_input(program, 1);
    const weir_port *steps = weir_program_output(program, 0);
    assert_string_equal(weir_port_name(control), "control");
    assert_int_equal(weir_port_dtype(control), WEIR_I64);
    assert_int_equal(weir_port_rank(control), 1);
    assert_int_equal(weir_port_dim(control, 0), 3);
    assert_int_equal(weir_port_dim(steps, 0), -1);
    assert_string_equal(weir_port_dim_name(steps, 0), "count * n");
    assert_null(weir_port_dim_name(steps, 1));
    assert_null(weir_program_input(program, 2));
    assert_null(weir_program_output(program, 2));
    assert_ptr_equal(*(void **)program->code.bytes, expf);
    weir_program_release(program);

    folder_write("short.weir", file.bytes, file.size - 1);
    ASSERT_FAILS(weir_program_load("short.weir", &program), WEIR_BAD_FILE, "\n  in short.weir");
    ASSERT_FAILS(weir_program_load("absent.weir", &program), WEIR_SYSTEM_ERROR, "absent.weir");
    free(file.bytes);
}

TEST(every_truncation_and_every_changed_byte_is_refused)
{
    asm_bytes file = sample_control_flow(0);
    for (size_t i = 0; i < file.size; i++) {
        ASSERT_FAILS(try_loading((asm_bytes){file.bytes, i}), WEIR_BAD_FILE,
                     i < 8 ? "not a Weir executable" : "truncated");
        file.bytes[i] ^= (char)(1 << i % 8);
        weir_status status = try_loading(file);
        assert_non_null(status);
        weir_status_free(status);
        file.bytes[i] ^= (char)(1 << i % 8);
    }
    ASSERT_OK(try_loading(file));
    free(file.bytes);
}

#define HEADER(field) FORMAT_TABLE_COUNT, offsetof(asm_index, field)
#define FIELD(table, type, row, field) table, (row) * sizeof(type) + offsetof(type, field)

TEST(each_fault_is_named_even_under_a_good_checksum)
{
    static const struct {
        format_table_id table;
        size_t offset;
        uint32_t value;
        weir_code code;
        const char *words;
    } cases[] = {
        {HEADER(header.version), 2, WEIR_UNSUPPORTED, "format version 2"},
        {HEADER(header.version), 0, WEIR_BAD_FILE, "header is impossible"},
        {HEADER(header.variant_count), 0, WEIR_BAD_FILE, "header is impossible"},
        {HEADER(header.variant_count), UINT32_MAX, WEIR_BAD_FILE, "header is impossible"},
        {HEADER(header.body_size), 1024, WEIR_BAD_FILE, "should have 1032"},
        {HEADER(variant.arch), 9, WEIR_UNSUPPORTED, "assembled needs a CPU of another arch"},
        {HEADER(variant.features), 64, WEIR_UNSUPPORTED, "assembled needs a newer Weir"},
        {HEADER(tables[FORMAT_STEPS].offset), 0, WEIR_BAD_FILE, "table of steps is out of place"},
        {HEADER(tables[FORMAT_MOVES].size), 7, WEIR_BAD_FILE, "table of moves is out of place"},
        {HEADER(tables[FORMAT_STRINGS].size), 1, WEIR_BAD_FILE, "does not end its text"},
        {HEADER(tables[FORMAT_CONSTANTS].size), 65, WEIR_BAD_FILE, "end of the constants"},
        {FIELD(FORMAT_INSTRUCTIONS, format_instruction, 1, b), 9999, WEIR_BAD_FILE,
         "row 1 of the instructions reaches past the end of the registers"},
        {FIELD(FORMAT_INPUTS, format_port, 0, dtype), 8, WEIR_BAD_FILE, "unknown element type"},
        {FIELD(FORMAT_INPUTS, format_port, 0, buffer), 1, WEIR_BAD_FILE, "of another port"},
        {FIELD(FORMAT_BUFFERS, format_buffer, 2, place), 8, WEIR_BAD_FILE, "is misaligned"},
        {FIELD(FORMAT_PLANS, format_plan, 5, next), 4, WEIR_BAD_FILE, "by an earlier plan"},
        {FIELD(FORMAT_PLANS, format_plan, 4, next), FORMAT_NONE, WEIR_BAD_FILE, "be reached"},
        {FIELD(FORMAT_PLANS, format_plan, 0, buffers.count), 1, WEIR_BAD_FILE, "of its buffers"},
        {FIELD(FORMAT_STEPS, format_step, 6, predecessor_count), 1, WEIR_BAD_FILE, "miscounts"},
        {FIELD(FORMAT_STEPS, format_step, 4, successors.first), 1, WEIR_BAD_FILE, "out of order"},
        {FIELD(FORMAT_STEPS, format_step, 0, kind), 99, WEIR_BAD_FILE, "unknown kind"},
        {FIELD(FORMAT_LOOPS, format_loop, 0, body), 4, WEIR_BAD_FILE, "shares one of its plans"},
        {FIELD(FORMAT_MOVES, format_move, 0, to), 0, WEIR_BAD_FILE, "wrong kind of buffer"},
        {FIELD(FORMAT_KERNELS, format_kernel, 0, size), UINT32_MAX, WEIR_BAD_FILE, "of the code"},
        {FIELD(FORMAT_IMPORTS, format_import, 0, name), 0, WEIR_UNSUPPORTED, "calls \"n\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        asm_bytes file = sample_control_flow(0);
        const asm_index *index = (asm_index *)file.bytes;
        size_t start =
            cases[i].table < FORMAT_TABLE_COUNT ? index->tables[cases[i].table].offset : 0;
        memcpy(file.bytes + start + cases[i].offset, &cases[i].value, sizeof(uint32_t));
        asm_seal(file);
        ASSERT_FAILS(try_loading(file), cases[i].code, cases[i].words);
        free(file.bytes);
    }
}

TEST(a_file_loads_only_if_this_cpu_has_its_level)
{
    static const char *const levels[] = {"needs AVX2", "needs AVX-512"};
    asm_bytes file = sample_control_flow(0);
    format_variant *variant = &((asm_index *)file.bytes)->variant;
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        variant->features |= 1U << i;
        asm_seal(file);
        if (variant->features & ~host_features())
            ASSERT_FAILS(try_loading(file), WEIR_UNSUPPORTED, levels[i]);
        else
            ASSERT_OK(try_loading(file));
    }
    free(file.bytes);
}

/* Reads the signature and the launches. It cannot run, since the code may be damaged too. */
static void exercise(weir_program *program)
{
    weir_tensor *inputs[2] = {0};
    weir_tensor *outputs[2];
    ASSERT_FAILS(weir_call(NULL, program, inputs, 2, outputs, 2), WEIR_INVALID_ARGUMENT, "");
    weir_profile *profile;
    ASSERT_OK(weir_profile_create(program, &profile));
    ASSERT_FAILS(weir_profile_call(NULL, profile, inputs, 99), WEIR_INVALID_ARGUMENT, "not 99");
    for (size_t i = 0; i < weir_profile_row_count(profile); i++) {
        const weir_profile_row *row = weir_profile_row_at(profile, i);
        assert_in_range(strlen(row->kernel) + strlen(row->origin), 0, 4096);
    }
    weir_profile_free(profile);
}

TEST(resealed_random_damage_is_refused_or_harmless)
{
    asm_bytes sound = sample_control_flow(0), file = sample_control_flow(0);
    uint64_t seed = 1;
    int refused = 0, rounds = 10000;
    for (int round = 0; round < rounds; round++) {
        memcpy(file.bytes, sound.bytes, sound.size);
        for (int64_t count = random_between(&seed, 1, 3); count > 0; count--) {
            uint32_t *word = (uint32_t *)file.bytes + random_next(&seed) % (file.size / 4);
            uint32_t noise = (uint32_t)random_next(&seed);
            uint32_t choices[] = {*word + 1, *word - 1, noise % 16, noise, FORMAT_NONE};
            *word = choices[random_next(&seed) % COUNT_OF(choices)];
        }
        asm_seal(file);
        weir_program *program;
        weir_status status = sample_load_bytes(file.bytes, file.size, &program);
        if (status)
            assert_in_range(weir_status_code(status), WEIR_BAD_FILE, WEIR_UNSUPPORTED);
        else
            exercise(program);
        refused += status != NULL;
        weir_status_free(status);
        weir_program_release(program);
    }
    assert_in_range(refused, rounds / 4, rounds - rounds / 20);
    free(sound.bytes);
    free(file.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_file_gives_its_signature_and_gets_its_imports),
        cmocka_unit_test(every_truncation_and_every_changed_byte_is_refused),
        cmocka_unit_test(each_fault_is_named_even_under_a_good_checksum),
        cmocka_unit_test(a_file_loads_only_if_this_cpu_has_its_level),
        cmocka_unit_test(resealed_random_damage_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
