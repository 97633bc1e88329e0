/* The composites that are exact to the bit: random words and narrow types, compiled and evaluated.
 */
#include "ir/nn.h"
#include "ir/random.h"
#include "tests/codegen/example.h"
#include "tests/ir/parse_graph.h"

/* The known answer of Random123 for a key and a counter of zeros. */
TEST(random_words_are_threefry)
{
    example *e = *state;
    const ir_node *words[2];
    random_words(e->g, example_input(e, "u64[]"), 0, NULL, words);
    ir_add_output(e->g, "low", nn_with_scalar(e->g, IR_XOR, words[0], 0x6b200159));
    ir_add_output(e->g, "high", nn_with_scalar(e->g, IR_XOR, words[1], 0x99ba4efe));
    example_gives(e, "u64[] 0", "u32[] 0; u32[] 0");
}

TEST(casts_round_without_saturating)
{
    example *e = *state;
    static const weir_dtype dtypes[] = {WEIR_F8E5M2, WEIR_F4E2M1, WEIR_I4};
    const ir_node *x = example_input(e, "f32[n]");
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        ir_add_output(e->g, "y", ir_cast(e->g, ir_cast(e->g, x, dtypes[i]), WEIR_F32));
    example_gives(e, "f32[4] 1.125 -2.75 9 65537",
                  "f32[4] 1 -3 8 inf; f32[4] 1 -3 6 6; f32[4] 1 -2 -7 1");
}

TEST(narrow_literals_are_exact_and_round_trip)
{
    static const char *const literals[] = {"i4[3](-8, 0, 7)", "f8e4m3fn[4](-0, 0.015625, 448, nan)",
                                           "f8e5m2[2](-inf, 57344)", "f8e8m0[2](0.25, 1024)"};
    for (size_t i = 0; i < COUNT_OF(literals); i++) {
        char *text;
        ir_graph *g = test_parse_graph("%%0 = %s output (y = %%0)", literals[i]);
        ASSERT_OK(weir_graph_print(g, &text));
        assert_non_null(strstr(text, literals[i]));
        free(text);
        weir_graph_free(g);
    }
    static const char inexact[] = "weir 1 %0 = i4[1](8) output (y = %0)";
    ir_graph *g;
    weir_status status = weir_graph_parse(inexact, strlen(inexact), &g);
    assert_non_null(status);
    assert_non_null(strstr(weir_status_message(status), "i4"));
    weir_status_free(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(random_words_are_threefry),
        EXAMPLE_TEST(casts_round_without_saturating),
        cmocka_unit_test(narrow_literals_are_exact_and_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
