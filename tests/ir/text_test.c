/* Tests that IR text round-trips, reads alike however it is spaced, and is refused when wrong. */
#include "ir/text.h"

#include "tests/ir/parse_graph.h"
#include "tests/ir/random_graph.h"

#include <locale.h>

static char *print(const ir_graph *g)
{
    char *text;
    ASSERT_OK(weir_graph_print(g, &text));
    return text;
}

static ir_graph *parse(const char *text)
{
    ir_graph *g;
    assert_true(ir_is_text(text, strlen(text)));
    ASSERT_OK(weir_graph_parse(text, strlen(text), &g));
    ASSERT_OK(ir_verify(g));
    return g;
}

static void expect_printed_as(const char *text, const char *expected)
{
    ir_graph *g = parse(text);
    char *printed = print(g);
    assert_string_equal(printed, expected);
    free(printed);
    weir_graph_free(g);
}

/* The graph that the text of `g` gives, which must print the same. */
static ir_graph *round_trip(const ir_graph *g)
{
    char *text = print(g);
    expect_printed_as(text, text);
    ir_graph *copy = parse(text);
    free(text);
    return copy;
}

TEST(random_graphs_round_trip)
{
    for (uint64_t seed = 1000; seed < 1150; seed++) {
        random_graph *r = random_graph_new(seed);
        const random_case *c = random_graph_case(r, 1);
        for (int fixed = 0; fixed < 2; fixed++) {
            ir_graph *copy = round_trip(fixed ? c->fixed : random_graph_symbolic(r));
            ASSERT_OK(random_case_check(c, copy));
            weir_graph_free(copy);
        }
        random_graph_free(r);
    }
}

/* Stored files look like this, so it must go on being read. */
static const char sample[] =
    "weir 1\n"
    "origin none\n"
    "input x: f32[batch, \"two words\"]\n"
    "input \"if\": bool\n"
    "origin \"node \\\"n\\xc3\\xa9\\\"\"\n"
    "check batch <= 2*\"two words\" - 1 \"{a} # {b}\"\n"
    "%0 = f32[2](0.1, -2.5e-7)\n"
    "%1 = reduce(x, max, [0])  # f32[\"two words\"]\n"
    "%2 = if \"if\" {\n"
    "    %3 = concat([%0, %1], 0)  # f32[\"two words\" + 2]\n"
    "    yield %3\n"
    "} else {\n"
    "    yield %1\n"
    "}\n"
    "size $0 = dim(%2, 0)\n"
    "%4, %5 = loop $1 < min(3, batch) while %6 = \"if\" carry %7 = %2 varying [0] {\n"
    "    size $2 = dim(%7, 0)\n"
    "    %8 = slice(%7, [0], [$2 / 2], [1])  # f32[$2 / 2]\n"
    "    yield %6, %8\n"
    "}\n"
    "size $3 = iterations(%4)\n"
    "size $4 = dim(%5, 0)\n"
    "output (y = %5, \"\" = x)\n";

TEST(spacing_and_line_ends_do_not_matter)
{
    static const struct {
        const char *start, *line_end, *after_comma;
    } styles[] = {{"", "\n", ""},
                  {"\xef\xbb\xbf", "\r\n", ""},
                  {"\n# weights\n", "\r", "\t"},
                  {" ", " \t\n\n", "  "}};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        char text[2 * sizeof sample], *end = stpcpy(text, styles[i].start);
        for (const char *c = sample; c[1]; c++) {
            end = stpcpy(end, *c == '\n' ? styles[i].line_end : (char[]){*c, '\0'});
            end = stpcpy(end, *c == ',' ? styles[i].after_comma : "");
        }
        expect_printed_as(text, sample);
    }
}

TEST(the_locale_does_not_matter)
{
    if (!setlocale(LC_ALL, "de_DE.UTF-8") && !setlocale(LC_ALL, "fr_FR.UTF-8"))
        skip();
    expect_printed_as(sample, sample);
    setlocale(LC_ALL, "C");
}

TEST(names_may_hold_any_bytes_and_repeat)
{
    char every_byte[256] = {0};
    for (int i = 1; i < 256; i++)
        every_byte[i - 1] = (char)i;
    const char *names[] = {every_byte, "",    "x", "x",   "%0",   "$0",
                           "loop",     "f32", "7", "x #", "yield"};
    ir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        weir_output(g, names[i],
                    weir_unary(g, WEIR_EXP,
                               weir_input(g, names[i], WEIR_F32, 1, &(weir_dim){0, names[i]})));

    ir_graph *copy = round_trip(g);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const ir_node *input = copy->inputs.items[i];
        assert_string_equal(input->name, names[i]);
        assert_string_equal(input->dims[0]->name, names[i]);
        assert_string_equal(copy->outputs.items[i].name, names[i]);
        assert_ptr_equal(copy->outputs.items[i].value->inputs[0], input);
    }
    weir_graph_free(copy);
    weir_graph_free(g);
}

TEST(constants_keep_their_bits)
{
    static const weir_dtype dtypes[] = {WEIR_F16, WEIR_BF16, WEIR_F32, WEIR_F64,
                                        WEIR_I8,  WEIR_U32,  WEIR_I64, WEIR_U64};
    uint64_t seed = 1, data[40];
    for (size_t round = 0; round < 400; round++) {
        weir_dtype dtype = dtypes[round % COUNT_OF(dtypes)];
        int64_t count = random_between(&seed, 1, COUNT_OF(data));
        for (size_t i = 0; i < COUNT_OF(data); i++)
            data[i] = random_next(&seed) >> (random_between(&seed, 0, 3) ? 0 : 40);
        ir_graph *g;
        ASSERT_OK(weir_graph_create(&g));
        weir_output(g, "y", weir_constant(g, dtype, 1, &count, data));
        ir_graph *copy = round_trip(g);
        assert_memory_equal(copy->outputs.items[0].value->data, data,
                            (size_t)count * dtype_size(dtype));
        weir_graph_free(copy);
        weir_graph_free(g);
    }
    expect_printed_as(
        "weir 1 origin none output u8[4](\"AQL+/w==\"), f32[6](1.50, 1E3, 1e+9, 0.0001, "
        "-0.0, nan)",
        "weir 1\norigin none\n%0 = u8[4](1, 2, 254, 255)\n"
        "%1 = f32[6](1.5, 1000, 1e9, 0.0001, -0, nan)\n"
        "output (output0 = %0, output1 = %1)\n");
}

TEST(an_intricate_size_prints_in_linear_space)
{
    char text[4096], *end = stpcpy(text, "input x: f32[a, b] size s = a ");
    for (int i = 0; i < 12; i++)
        end = stpcpy(end, "size s = mod(s * b + 1, s + 2) ");
    ir_graph *g = test_parse_graph("%s output dims(i64, s)", text), *copy = round_trip(g);
    char *printed = print(copy);
    assert_in_range(strlen(printed), 1, 2000);
    free(printed);
    weir_graph_free(copy);
    weir_graph_free(g);
}

static weir_status print_briefly(void *graph)
{
    buffer text = {.arena = ((ir_graph *)graph)->shared};
    ir_print(&text, graph, IR_PRINT_BRIEF);
    assert_string_equal(text.bytes, "weir 1\n%0 = u8[33](...)\noutput (y = %0)\n");
    return NULL;
}

TEST(the_brief_style_leaves_out_large_constants)
{
    ir_graph *g = test_parse_graph("output y = u8[33](\"B%043d\")", 0);
    ASSERT_OK(arena_guard(print_briefly, g));
    weir_graph_free(g);
}

#define START "weir 1\ninput x: f32[n, 3]\n"

TEST(wrong_text_is_refused_with_its_place)
{
    static const struct {
        const char *text;
        weir_code code;
        const char *words;
    } cases[] = {
        {"", WEIR_BAD_FILE, "expected `weir 1`"},
        {"weir 2\nanything", WEIR_UNSUPPORTED, "version 2 of IR text"},
        {START, WEIR_BAD_FILE, "expected `output`, but found the end of the text"},
        {START "output  y", WEIR_BAD_FILE, "no value named \"y\"\n  in line 3, column 9"},
        {"weir 1\r\n\r\ninput \"\xc3\xa9\": f33", WEIR_BAD_FILE, "`f33`\n  in line 3, column 12"},
        {START "output frob(x)", WEIR_BAD_FILE, "expected an operation, but found `frob`"},
        {START "output add(x)", WEIR_BAD_FILE, "expected `,`"},
        {START "output matmul(x, x, x)", WEIR_BAD_FILE, "expected `packed`"},
        {START "output exp(add(x, i8(1)))", WEIR_INVALID_ARGUMENT, "in line 3, column 12"},
        {START "origin \"o\"\noutput and(x, x)", WEIR_INVALID_ARGUMENT,
         "in o\n  in line 4, column 8"},
        {START "output reduce(x, add, [2])", WEIR_BAD_FILE, "f32[n, 3] has no axis 2"},
        {START "output reduce(x, add, [0, 0])", WEIR_BAD_FILE, "axis 0 is named twice"},
        {START "output reduce(x, sub, [0])", WEIR_BAD_FILE, "expected add, mul, min or max"},
        {START "output transpose(x, [0])", WEIR_BAD_FILE, "a list of 2, but found one of 1"},
        {START "output iota(m)", WEIR_BAD_FILE, "no size named \"m\""},
        {START "output iota(9223372036854775807 + 1)", WEIR_BAD_FILE, "too large"},
        {START "output u8(256)", WEIR_BAD_FILE, "a value of type u8, but found `256`"},
        {START "output u8(-1)", WEIR_BAD_FILE, "a value of type u8"},
        {START "output i32(1.5)", WEIR_BAD_FILE, "a value of type i32"},
        {START "output f16(1e9)", WEIR_BAD_FILE, "a value of type f16"},
        {START "output f32(1,5)", WEIR_BAD_FILE, "expected 1 elements, but found 2"},
        {START "output f32[1000000000000](\"AAAA\")", WEIR_BAD_FILE, "bytes in base 64"},
        {START "output f32[4294967296, 4294967296]()", WEIR_BAD_FILE, "too large"},
        {START "output bool(\"Ag==\")", WEIR_BAD_FILE, "neither 0 nor 1"},
        {START "output \"y = x", WEIR_BAD_FILE, "no closing quote"},
        {START "output \"\\x00\" = x", WEIR_BAD_FILE, "escapes are"},
        {START "\xff", WEIR_BAD_FILE, "the byte 0xff"},
        {START "a, b = x", WEIR_BAD_FILE, "several results"},
        {START "y = loop i < 2 { yield x, x }", WEIR_BAD_FILE, "yield 1 values, but yields 2"},
        {START "y = loop i < 2 { z = neg(x) yield z } output z", WEIR_BAD_FILE, "named \"z\""},
        {START "y = loop i < 2 { input z: i8 yield z }", WEIR_BAD_FILE, "outside every block"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ir_graph *g;
        ASSERT_FAILS(weir_graph_parse(cases[i].text, strlen(cases[i].text), &g), cases[i].code,
                     cases[i].words);
        assert_null(g);
    }
}

TEST(nesting_has_a_limit)
{
    static const char *const cases[][2] = {
        {"output ", "neg("}, {"size s = ", "("}, {"", "y = loop i < 2 {"}};
    enum { REPEATS = 100000 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = malloc(20 * REPEATS), *end = stpcpy(stpcpy(text, START), cases[i][0]);
        for (int repeat = 0; repeat < REPEATS; repeat++)
            end = stpcpy(end, cases[i][1]);
        ir_graph *g;
        ASSERT_FAILS(weir_graph_parse(text, strlen(text), &g), WEIR_UNSUPPORTED,
                     "nested more than");
        free(text);
    }
}

TEST(every_truncation_is_refused)
{
    for (size_t size = 1; size < strlen(sample) - 1; size++) {
        char *text = memcpy(malloc(size), sample, size);
        ir_graph *g;
        weir_status status = weir_graph_parse(text, size, &g);
        assert_non_null(strstr(weir_status_message(status), "in line "));
        weir_status_free(status);
        free(text);
    }
}

/* Whatever damaged text is accepted must be a valid graph. */
TEST(damaged_text_is_refused_or_valid)
{
    int accepted = 0;
    for (uint64_t graph = 0, seed = 0; graph < 60; graph++) {
        random_graph *r = random_graph_new(graph);
        char *text = print(random_graph_symbolic(r));
        size_t size = strlen(text);
        for (int round = 0; round < 40; round++) {
            char *place = text + random_next(&seed) % size, kept = *place;
            *place = "0123456789-,]) %"[random_next(&seed) % 16];
            ir_graph *g;
            weir_status_free(weir_graph_parse(text, size, &g));
            ASSERT_OK(g ? ir_verify(g) : NULL);
            accepted += g != NULL;
            weir_graph_free(g);
            *place = kept;
        }
        free(text);
        random_graph_free(r);
    }
    assert_in_range(accepted, 1, 60 * 40 - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_round_trip),
        cmocka_unit_test(spacing_and_line_ends_do_not_matter),
        cmocka_unit_test(the_locale_does_not_matter),
        cmocka_unit_test(names_may_hold_any_bytes_and_repeat),
        cmocka_unit_test(constants_keep_their_bits),
        cmocka_unit_test(an_intricate_size_prints_in_linear_space),
        cmocka_unit_test(the_brief_style_leaves_out_large_constants),
        cmocka_unit_test(wrong_text_is_refused_with_its_place),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(damaged_text_is_refused_or_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
