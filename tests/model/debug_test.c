/* A search finds faults that are planted in the compiler, and none in random graphs.
 *
 * `model_debug_test FIRST COUNT` tries other seeds. */
#include "tests/ir/random_graph.h"
#include "tests/runtime/test.h"
#include "tools/model/debug/search.h"

#include <stdlib.h>

static const char chain[] = "weir 1 input x: f32[n]\n"
                            "origin \"a\" a = add(x, 1)\n"
                            "origin \"b\" b = mul(a, a)\n"
                            "origin \"side\" side = sin(x)\n"
                            "origin \"c\" c = sqrt(b)\n"
                            "origin \"d\" d = tanh(c)\n"
                            "origin \"e\" e = exp(d)\n"
                            "origin \"loop\" f = loop i < n carry h = e {\n"
                            "    origin \"inner\" k = cos(h)\n"
                            "    origin \"last\" next = add(k, h)\n"
                            "    yield next\n"
                            "}\n"
                            "origin \"g\" output y = add(f, side)\n";

/* The planted compiler gets `op` wrong, if its operand is made by `after` or that is `op` too. */
static struct {
    ir_op op, after;
    bool refuses;
} plant;

static const ir_node *miscompile(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    if (node->op != plant.op || (plant.after != plant.op && inputs[0]->op != plant.after))
        return NULL;
    if (plant.refuses)
        return ir_fail(r->g, WEIR_INTERNAL, "no schedule");
    const ir_node *right = ir_copy_node(r, node, inputs);
    return ir_binary(r->g, IR_MUL, right, ir_full_like(r->g, right, 1.01));
}

static weir_status compile_wrongly(const weir_graph *graph, const weir_options *options,
                                   weir_program **out_program)
{
    return weir_compile(ir_rewrite(graph, miscompile, NULL), options, out_program);
}

TEST(a_fault_of_the_compiler_is_traced_to_its_nodes)
{
    static const struct {
        ir_op op, after;
        bool refuses;
        weir_fault fault;
        const char *origin, *words;
    } cases[] = {
        {IR_ERF, IR_ERF, false, WEIR_FAULT_NONE, "", "no fault in 8 nodes"},
        {IR_SQRT, IR_SQRT, false, WEIR_FAULT_EVALUATOR, "c", "0.01 of the largest"},
        {IR_COS, IR_COS, false, WEIR_FAULT_EVALUATOR, "inner", "in iteration 0 of loop"},
        {IR_TANH, IR_SQRT, false, WEIR_FAULT_FUSION, "d", "all of 2 nodes:\n    c\n    d\n"},
        {IR_TANH, IR_TANH, true, WEIR_FAULT_ERROR, "d", "no schedule\n  reads \"c\""},
        {IR_EXP, IR_TANH, true, WEIR_FAULT_ERROR, "e", "all of 2 nodes:\n    d\n    e\n"},
    };
    weir_model *model;
    weir_feed x = {.name = "x"};
    ASSERT_OK(weir_model_open_memory(chain, strlen(chain), NULL, NULL, &model));
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){1}, (float[]){0.5f}, &x.tensor));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plant.op = cases[i].op;
        plant.after = cases[i].after;
        plant.refuses = cases[i].refuses;
        weir_diagnosis *d;
        ASSERT_OK(model_debug(NULL, model, &x, 1, NULL, 0, -1, compile_wrongly, &d));
        if (weir_diagnosis_fault(d) != cases[i].fault ||
            strcmp(weir_diagnosis_origin(d), cases[i].origin) != 0 ||
            !strstr(weir_diagnosis_text(d), cases[i].words))
            fail_msg("case %zu: %s", i, weir_diagnosis_text(d));
        weir_diagnosis_free(d);
    }
    weir_tensor_release(x.tensor);
    weir_model_free(model);
}

static uint64_t first_seed = 0, seed_count = 12;

/* As text, each statement is a node, in branches and loops too. */
TEST(random_graphs_have_no_fault)
{
    int alarms = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        random_graph *r = random_graph_new(seed);
        const ir_graph *g = random_graph_symbolic(r);
        const random_case *c = random_graph_case(r, (int)(seed % 3));
        weir_feed *feeds = calloc(c->input_count + c->output_count, sizeof *feeds);
        weir_feed *references = feeds + c->input_count;
        for (size_t i = 0; i < c->input_count; i++)
            feeds[i] = (weir_feed){g->inputs.items[i]->name, c->inputs[i]};
        for (size_t i = 0; i < c->output_count; i++)
            references[i] = (weir_feed){g->outputs.items[i].name, c->expected[i]};

        char *text;
        weir_model *model;
        weir_diagnosis *d;
        ASSERT_OK(weir_graph_print(g, &text));
        ASSERT_OK(weir_model_open_memory(text, strlen(text), NULL, NULL, &model));
        ASSERT_OK(weir_model_debug(NULL, model, feeds, c->input_count, references, c->output_count,
                                   -1, &d));
        if (weir_diagnosis_fault(d) || strstr(weir_diagnosis_text(d), "fails")) {
            print_error("seed %llu: %s", (unsigned long long)seed, weir_diagnosis_text(d));
            alarms++;
        }
        weir_diagnosis_free(d);
        weir_model_free(model);
        free(text);
        free(feeds);
        random_graph_free(r);
    }
    assert_int_equal(alarms, 0);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_of_the_compiler_is_traced_to_its_nodes),
        cmocka_unit_test(random_graphs_have_no_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
