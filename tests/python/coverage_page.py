"""Writes docs/onnx-coverage.md from the verdicts on ONNX's tests, and from what Weir accepts."""

from collections import defaultdict

import onnx
from onnx import helper

import weir
from backend_exceptions import EXCUSES, excuse_for
from backend_suite import CASES, PASSED, load_model

SEVERAL = "", "Several operators"
HEADING = """# ONNX coverage

`tools/coverage` writes this page, and a test fails if it is stale. The tests are the {total:,}
node, simple, pytorch-converted and pytorch-operator tests of ONNX {version}, run through
`weir.backend` at their own tolerances. For the second count, every axis of every input is given a
name of its own.

| Sizes | Passed |
|---|--:|
| As the tests have them | {fixed:,} |
| Symbolic | {symbolic:,} |

An input that decides axes or ranks is [compiled in](onnx.md#specialising) when the test runs, and
so is a symbolic size that must be a number, such as the length of `axes` or a filter's width.

## The rest

| Tests | Reason |
|--:|---|
"""
OPERATORS = """
## Operators

"Opsets" gives the first from which Weir takes every version of the operator. A test counts for an
operator if that is its only one but `Constant`.

| Operator | Opsets | Tests | Passed | Symbolic | The rest |
|---|---|--:|--:|--:|---|
"""


def is_accepted(schema):
    """A node with no inputs is wrong in other ways, but an unknown operator is reported first."""
    node = helper.make_node(schema.name, [], ["y"], domain=schema.domain)
    graph = helper.make_graph([node], "g", [], [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid(schema.domain, schema.since_version)]
    try:
        weir.compile(helper.make_model(graph, opset_imports=opsets), cache=False)
    except weir.Error as error:
        return "unsupported operator" not in str(error)
    return True


def opsets_text(schemas):
    first = None
    for schema in sorted(schemas, key=lambda schema: -schema.since_version):
        if not is_accepted(schema):
            break
        first = schema.since_version
    return f"from {first}" if first else "refused"


def operator_of(name):
    kinds = {(node.domain, node.op_type) for node in load_model(name).graph.node}
    kinds = kinds - {("", "Constant")} or kinds
    return kinds.pop() if len(kinds) == 1 else SEVERAL


def passed_count(verdicts, names):
    """Random numbers that happen to be NumPy's do not count."""
    return sum(verdicts[name].outcome == PASSED and not excuse_for(name) for name in names)


def coverage_page(fixed, symbolic):
    versions, tests = defaultdict(list), defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        versions[schema.domain, schema.name].append(schema)
    for name in CASES:
        operator = operator_of(name)
        tests[operator if operator in versions else SEVERAL].append(name)

    counts = {"fixed": passed_count(fixed, CASES), "symbolic": passed_count(symbolic, CASES)}
    text = HEADING.format(total=len(CASES), version=onnx.__version__, **counts)
    for excuse in EXCUSES:
        text += f"| {sum(excuse_for(name) is excuse for name in CASES)} | {excuse.reason} |\n"
    text += OPERATORS
    for operator in [*sorted(versions), SEVERAL]:
        names = tests[operator]
        cells = [
            ".".join(filter(None, operator)),
            opsets_text(versions[operator]) if operator in versions else "",
            *(len(names), passed_count(fixed, names), passed_count(symbolic, names)),
            ". ".join(e.reason for e in EXCUSES if any(excuse_for(name) is e for name in names)),
        ]
        text += f"| {' | '.join(map(str, cells))} |\n"
    return text
