/* One table of commands and one of flags, and the help that they make. */
#include "tools/weir/usage.h"

#include <stdio.h>

const command_usage commands[COMMAND_COUNT] = {
    [COMMAND_NONE] = {"", NULL, NULL, NULL, NULL},
    [COMMAND_RUN] = {"run", "MODEL", "Run a model once",
                     "Tensor files are .npy, .npz, .safetensors or ONNX .pb.\n"
                     "With no --outputs, prints a summary of each output.",
                     ".npz"},
    [COMMAND_COMPILE] =
        {"compile", "MODEL -o OUT", "Compile a model to a file",
         "OUT is a .weir file, or a .o, .a or .so, which gets a C header beside it.\n"
         "The file serves every input size that --dim does not fix.",
         ".weir"},
    [COMMAND_TEST] = {"test", "DIR...", "Check models against their expected outputs",
                      "DIR holds model.onnx and test_data_set_N/{input,output}_K.pb, or holds\n"
                      "such folders. A float passes if |got - expected| is at most the larger of\n"
                      "  atol + rtol * |expected|   and   scale-tol * max|expected|.\n"
                      "Once any tolerance is given, the others are 0. Other types must be equal.",
                      NULL},
    [COMMAND_BENCH] = {"bench", "MODEL", "Measure latency, compile time and memory",
                       "With no inputs, uses a folder's first data set, or generates them.", NULL},
    [COMMAND_INSPECT] =
        {"inspect", "MODEL", "Show a model, and what the compiler makes of it",
         "Prints a summary, or what blocks the model. The stages, in order, are:\n"
         "  source, imported                    the model's own nodes, and their primitives\n"
         "  sizes, simplify, shrink, transposes, narrow, split, sorts, pack, constants, isolate\n"
         "                                      the graph after each pass\n"
         "  fusion, tasks, memory               the plan\n"
         "  kernel, llvm, assembly, cuda, ptx   the code",
         NULL},
    [COMMAND_DIFF] = {"diff", "A B", "Compare two models, or two compiles of one",
                      "Options after --versus are for B alone, which may then be left out:\n"
                      "  weir diff model.onnx --versus --dim batch=1",
                      NULL},
    [COMMAND_DEBUG] = {"debug", "MODEL", "Find the node at which a run goes wrong",
                       "Names the first node that fails, makes a NaN that reaches an output, or\n"
                       "departs from the evaluator or the references, and then exits with 1.\n"
                       "With no --reference, a data set's expected outputs serve.",
                       NULL},
    [COMMAND_CACHE] = {"cache", "[clear]", "Show or clear the cache of compiled models",
                       "WEIR_CACHE names its folder (default: ~/.cache/weir), or is \"off\".\n"
                       "WEIR_CACHE_MIB limits its size (default: 4096).",
                       NULL},
};

enum {
    RUN = 1 << COMMAND_RUN,
    COMPILE = 1 << COMMAND_COMPILE,
    TEST = 1 << COMMAND_TEST,
    BENCH = 1 << COMMAND_BENCH,
    INSPECT = 1 << COMMAND_INSPECT,
    DIFF = 1 << COMMAND_DIFF,
    DEBUG = 1 << COMMAND_DEBUG,
    TOP = 1 << COMMAND_NONE,
    WITH_MODELS = RUN | COMPILE | TEST | BENCH | INSPECT | DIFF | DEBUG | TOP,
    EVERY = WITH_MODELS | 1 << COMMAND_CACHE,
};

#define FIELD(name) .field = offsetof(arguments, name)

const flag flags[] = {
    {"--inputs", NULL, "FILE", RUN | BENCH | INSPECT | DEBUG, LIST, FIELD(input_files),
     "arrays keyed by input name, or a data-set folder"},
    {"--input", NULL, "NAME=FILE", RUN | BENCH | INSPECT | DEBUG, LIST, FIELD(input_pairs),
     "one input; may repeat"},
    {"--outputs", "-o", "OUT.npz", RUN, TEXT, FIELD(output), "write the outputs, keyed by name"},
    {"--tap", NULL, "NAME", RUN | COMPILE, LIST, FIELD(taps),
     "make any tensor of the model an output too; may repeat"},
    {"--output", "-o", "OUT", COMPILE, TEXT, FIELD(output), "the file to write"},
    {"--name", NULL, "PREFIX", COMPILE, TEXT, FIELD(name),
     "starts the header's identifiers (default: OUT's stem)"},
    {"--rtol", NULL, "X", TEST, REAL, FIELD(rtol), "relative to each element (default 1e-3)"},
    {"--atol", NULL, "X", TEST, REAL, FIELD(atol), "absolute (default 1e-7)"},
    {"--scale-tol", NULL, "X", TEST, REAL, FIELD(scale_tol),
     "relative to the output's largest magnitude (default 1e-4)"},
    {"--runs", NULL, "N", BENCH, INTEGER, FIELD(runs), "stop after N timed runs", 1, 100000000},
    {"--seconds", NULL, "X", BENCH, REAL, FIELD(seconds), "stop after X seconds (default 2)"},
    {"--warmup", NULL, "N", BENCH, INTEGER, FIELD(warmup),
     "untimed runs (default: up to 0.2 seconds of them)", 0, 100000000},
    {"--profile", NULL, NULL, BENCH, SWITCH, FIELD(profile),
     "add each kernel's time, GFLOP/s and GB/s"},
    {"--profile", NULL, NULL, INSPECT, SWITCH, FIELD(profile),
     "run the model, and add its times to the HTML"},
    {"--trace", NULL, "FILE", BENCH, TEXT, FIELD(trace),
     "write a timeline of some more runs, which Perfetto opens"},
    {"--reference", NULL, "FILE", DEBUG, LIST, FIELD(references),
     "right values, keyed by tensor name, or a folder of them; may repeat"},
    {"--scale-tol", NULL, "X", DEBUG, REAL, FIELD(scale_tol),
     "relative to a tensor's largest magnitude (default: by its type)"},
    {"--cut", NULL, "DIR", DEBUG, TEXT, FIELD(cut),
     "write the fault as a small case for weir test"},
    {"--json", NULL, NULL, BENCH, SWITCH, FIELD(json), "print JSON"},
    {"--stage", NULL, "NAME", INSPECT, TEXT, FIELD(stage), "show this in place of the summary"},
    {"--node", NULL, "NAME", INSPECT, TEXT, FIELD(node),
     "keep only what is near this node or value"},
    {"--radius", NULL, "N", INSPECT, INTEGER, FIELD(radius),
     "how many edges are near (default: 1, or 0 for code)", 0, INT32_MAX},
    {"--format", NULL, "NAME", INSPECT, TEXT, FIELD(format),
     "text, json, dot or html (default: OUT's extension, or text)"},
    {"--format", NULL, "NAME", DIFF | DEBUG, TEXT, FIELD(format), "text or json"},
    {"--output", "-o", "OUT", INSPECT | DIFF, TEXT, FIELD(output), "write to a file"},
    {"--assume", NULL, "NAME=SIZE", INSPECT | DIFF, DIM, FIELD(assumed),
     "count at this size, but leave it open; may repeat"},
    {"--versus", NULL, NULL, DIFF, VERSUS, FIELD(versus), "what follows is for B alone"},
    {"--dim", NULL, "NAME=SIZE", WITH_MODELS, DIM, FIELD(dims), "fix a named size; may repeat"},
    {"--shape", NULL, "NAME=DIMS", WITH_MODELS, LIST, FIELD(shapes),
     "an input's shape, such as data=batch,3,224,224; may repeat"},
    {"--pin", NULL, "NAME=VALUE", WITH_MODELS, LIST, FIELD(pins),
     "compile an input in: numbers, such as 0,2, or a file; may repeat"},
    {"--expose", NULL, "NAME", WITH_MODELS, LIST, FIELD(exposed),
     "keep an input that has a default; may repeat"},
    {"--params", NULL, "FILE", WITH_MODELS, TEXT, FIELD(params),
     "an MXNet model's parameters (default: the .params beside it)"},
    {"--operators", NULL, "LIB.so", WITH_MODELS, LIST, FIELD(plugins),
     "load a plug-in of custom operators; may repeat"},
    {"--device", NULL, "NAME", WITH_MODELS, TEXT, FIELD(device),
     "where to run: cpu, cuda or cuda:N"},
    {"--target", NULL, "A,B,...", WITH_MODELS, TEXT, FIELD(target),
     "native (the default), x86-64[-v3|-v4], aarch64, cuda, sm_80, sm_90..."},
    {"--precision", NULL, "NAME", WITH_MODELS, TEXT, FIELD(precision),
     "f32 (the default), tf32 for a GPU, or bf16 for a CPU"},
    {"--threads", NULL, "N", WITH_MODELS, INTEGER, FIELD(threads),
     "threads to use (default: all that the process may)", 1, 1024},
    {"--no-cache", NULL, NULL, WITH_MODELS, SWITCH, FIELD(no_cache),
     "neither read nor fill the cache"},
    {"--help", "-h", NULL, EVERY, SWITCH, FIELD(help), "print this help"},
    {"--version", NULL, NULL, EVERY, SWITCH, FIELD(version), "print the version"},
};

const size_t flag_count = COUNT_OF(flags);

void print_help(command c)
{
    if (c == COMMAND_NONE) {
        puts("Weir compiles dataflow graphs to native code, and runs them.\n\n"
             "Usage: weir COMMAND [OPTIONS]\n\nCommands:");
        for (size_t i = COMMAND_RUN; i < COUNT_OF(commands); i++)
            printf("  %-7s %-18s %s\n", commands[i].name, commands[i].operands,
                   commands[i].purpose);
        puts("\n'weir COMMAND --help' gives a command's own options.");
    } else {
        printf("%s.\n\nUsage: weir %s %s [OPTIONS]\n\n%s\n", commands[c].purpose, commands[c].name,
               commands[c].operands, commands[c].details);
    }
    if (c != COMMAND_TEST && c != COMMAND_CACHE)
        puts("MODEL is ONNX, MXNet's NAME-symbol.json, IR text, a .weir file, or a folder that\n"
             "holds model.onnx or one such symbol.");

    puts("\nOptions:");
    for (const flag *f = flags; f < flags + COUNT_OF(flags); f++) {
        if (!applies(f, c))
            continue;
        int width = printf("  %s%s%s %s", f->letter ? f->letter : "", f->letter ? ", " : "",
                           f->name, f->value ? f->value : "");
        printf("%*s%s\n", 25 - width, "", f->help);
    }
    printf("\nExit status: 0 on success, 1 for bad input or %s, 2 for bad usage.\n",
           c == COMMAND_DIFF ? "a difference" : "a failed test");
}
