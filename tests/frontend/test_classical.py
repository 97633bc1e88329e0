"""The operators of ai.onnx.ml, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from domain_nodes import Checker, Fed, reference
from onnx import helper, numpy_helper

F = np.float32
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


@pytest.fixture
def c(tmp_path):
    checker = Checker(tmp_path, "ai.onnx.ml")
    yield checker
    checker.judge()


def rows(c, dtype=F):
    return c.fed((1, 4), (37, 4), dtype=dtype)


def grid(c, dtype=F, counts=(1, 50)):
    """Few values, so that they often equal a threshold, with NaN and infinities among them."""
    odd = [np.nan, np.inf, -np.inf] if np.issubdtype(dtype, np.floating) else []
    return Fed(c.rng.choice([-2, -1, 0, 1, 2, *odd], (n, 4)).astype(dtype) for n in counts)


def floats(c, count):
    return c.noise(count).tolist()


def test_preprocessing(c):
    c("Scaler", rows(c), offset=floats(c, 4), scale=floats(c, 4))
    c("Scaler", grid(c, np.int64), offset=[0.5], scale=[3.0])
    for norm in ("MAX", "L1", "L2"):
        c("Normalizer", Fed([c.noise(9, 4), np.zeros((1, 4), F)]), norm=norm)
    c("Normalizer", c.fed((3,), (5,), dtype=np.float64), norm="L2")
    c("Binarizer", rows(c), threshold=0.3)
    c("Imputer", grid(c), imputed_value_floats=floats(c, 4), replaced_value_float=np.nan)
    c("Imputer", grid(c, np.int64), imputed_value_int64s=[9], replaced_value_int64=-1)
    c("OneHotEncoder", grid(c, np.int64), cats_int64s=[2, -1, 0])
    c("OneHotEncoder", Fed([F([1, 2]), F([2, 2, 1])]), cats_int64s=[2, 1], zeros=0)
    c("ArrayFeatureExtractor", rows(c), np.array([[3], [0]]))
    c("ArrayFeatureExtractor", c.noise(5), Fed([np.array([4]), np.array([1, 1, 0])]))
    c("FeatureVectorizer", rows(c), rows(c), rows(c), inputdimensions=[4, 2, 6])
    keys = {"keys_int64s": [2, -1, 0], "version": 2}
    c("LabelEncoder", grid(c, np.int64), values_floats=floats(c, 3), default_float=7.0, **keys)
    c("LabelEncoder", grid(c), keys_floats=[1.0, np.nan], values_int64s=[5, 6], version=4)


def test_an_unknown_category_can_fail_the_run(c):
    x = Fed([np.array([1, 3])])
    c("OneHotEncoder", x, cats_int64s=[2, 1], zeros=0, expect=lambda x: [x])
    with pytest.raises(AssertionError, match="unknown category"):
        c.judge()
    c.cases.clear()


def test_linear_models(c):
    for transform, count in itertools.product(TRANSFORMS, (1, 3)):
        model = {"coefficients": floats(c, 4 * count), "intercepts": floats(c, count)}
        model["post_transform"] = transform
        labels = [7, 3, 5][: max(count, 2)]
        c("LinearClassifier", rows(c), classlabels_ints=labels, outputs=2, **model)
        c("LinearRegressor", rows(c), targets=count, **model)
    chances = Fed([np.linspace(0.02, 0.98, 8, dtype=F)[:, None]])
    c("LinearRegressor", chances, coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize(
    ("kernel", "counts"),
    [("LINEAR", [2, 3]), ("POLY", [2, 1, 3]), ("RBF", [1, 2, 3, 2]), ("SIGMOID", [3, 1])],
)
def test_support_vector_machines(c, kernel, counts):
    total, classes, pairs = sum(counts), len(counts), len(counts) * (len(counts) - 1) // 2
    model = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
    model["support_vectors"] = floats(c, 4 * total)
    line = {"coefficients": floats(c, total), "rho": [0.1], "n_supports": total}
    c("SVMRegressor", rows(c), one_class=classes % 2, **line, **model)
    labels = {"classlabels_ints": [7, 3, 5, 1][:classes], "outputs": 2}
    model |= labels | {"vectors_per_class": counts, "rho": floats(c, pairs)}
    model["coefficients"] = floats(c, total * (classes - 1))
    c(
        "SVMClassifier",
        rows(c),
        post_transform="LOGISTIC" if kernel == "LINEAR" else "NONE",
        **model,
    )
    c("SVMClassifier", rows(c), prob_a=floats(c, pairs), prob_b=floats(c, pairs), **model)
    plain = {"kernel_params": [0.0] * 3, "rho": [0.1]}
    c("SVMClassifier", rows(c), coefficients=floats(c, 4 * classes), **plain, **labels)
    c("SVMRegressor", rows(c), coefficients=floats(c, 4), **plain)


def forest(c, kind, targets_of, trees=5, depth=4, modes=MODES, positive=False):
    """The attributes of random trees, whose leaves vote for `targets_of(tree)`."""
    nodes, votes = [], []

    def grow(tree, ids, level):
        own, place = next(ids), len(nodes)
        nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
        if level == depth or c.rng.random() < 0.15:
            for target in targets_of(tree):
                weight = c.rng.random() / trees if positive else c.rng.standard_normal()
                votes.append((tree, own, int(target), weight))
        else:
            threshold = float(c.rng.choice([-1, 0, 0.5, 1, 1, -np.inf, np.inf]))
            test = str(c.rng.choice(modes)), int(c.rng.integers(4)), threshold
            children = [grow(tree, ids, level + 1) for _ in range(2)]
            nodes[place] = (tree, own, *test, *children, int(c.rng.integers(2)))
        return own

    for tree in range(trees):
        grow(tree, itertools.count(), 0)
    fields = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{field}" for field in [*fields.split(), "missing_value_tracks_true"]]
    names += [f"{kind}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def votings(c):
    """As boosting does, as a forest does, and with no pattern."""
    return [lambda t: [t % 3], lambda _: range(3), lambda _: c.rng.permutation(3)[:1]]


def test_regression_trees(c):
    # ONNX Runtime leaves the base value out where no leaf votes, against the specification.
    cases = list(zip(votings(c), [floats(c, 3), floats(c, 3), None], strict=True))
    for aggregate, (voting, base) in itertools.product(["SUM", "AVERAGE", "MIN", "MAX"], cases):
        options = {"aggregate_function": aggregate, "base_values": base, "n_targets": 3}
        c("TreeEnsembleRegressor", grid(c), **options, **forest(c, "target", voting))
    for mode in MODES:
        trees = forest(c, "target", lambda _: [0], modes=[mode])
        c("TreeEnsembleRegressor", grid(c), n_targets=1, **trees)
    c("TreeEnsembleRegressor", rows(c), n_targets=1, **forest(c, "target", lambda _: [0], depth=0))


def test_thresholds_keep_double_precision(c):
    trees = forest(c, "target", lambda _: [0])
    thresholds = numpy_helper.from_array(np.array(trees.pop("nodes_values")) + 1e-12)
    options = {"nodes_values_as_tensor": thresholds, "n_targets": 1, "version": 3}
    c("TreeEnsembleRegressor", grid(c, np.float64), **options, **trees)


def test_many_trees_take_rows_in_runs(c):
    trees = forest(c, "class", votings(c)[2], trees=700, depth=2)
    x = grid(c, counts=(1, 188, 189, 601))
    c("TreeEnsembleClassifier", x, classlabels_int64s=[7, 3, 5], outputs=2, **trees)


def test_classification_trees(c):
    for transform, voting in zip(TRANSFORMS, itertools.cycle(votings(c))):
        options = {"classlabels_int64s": [7, 3, 5], "post_transform": transform, "outputs": 2}
        c("TreeEnsembleClassifier", grid(c), **options, **forest(c, "class", voting, trees=2))
    trees = forest(c, "class", votings(c)[0])
    c("TreeEnsembleClassifier", grid(c, np.int64), base_values=floats(c, 3), **options, **trees)


@pytest.mark.parametrize("targets", [[0], [1], [0, 1]])
def test_trees_of_two_classes(c, targets):
    transforms = itertools.cycle(["NONE", "LOGISTIC", "NONE", "SOFTMAX", "LOGISTIC"])
    for positive, base in itertools.product([True, False], [None, [0.1], [0.1, 0.2]]):
        trees = forest(c, "class", lambda _: targets, positive=positive)
        options = {"base_values": base, "post_transform": next(transforms), "outputs": 2}
        c("TreeEnsembleClassifier", grid(c), classlabels_int64s=[7, 3], **options, **trees)


@pytest.mark.parametrize(("dtype", "aggregate"), [(F, 1), (np.float64, 0), (F, 3)])
def test_tree_ensemble_with_sets(c, dtype, aggregate):
    def tensor(*values):
        return numpy_helper.from_array(np.array(values, dtype))

    x = grid(c, dtype)
    model = c.model(
        "TreeEnsemble",
        [x],
        version=5,
        n_targets=2,
        aggregate_function=aggregate,
        tree_roots=[0, 3],
        nodes_modes=numpy_helper.from_array(np.array([6, 1, 6, 2], np.uint8)),
        nodes_featureids=[0, 1, 2, 3],
        nodes_splits=tensor(0, 1, 0, -1),
        nodes_missing_value_tracks_true=[0, 1, 0, 0],
        membership_values=tensor(-2, 0, 2, np.nan, 1, np.nan),
        nodes_trueleafs=[0, 1, 1, 1],
        nodes_truenodeids=[1, 0, 2, 4],
        nodes_falseleafs=[0, 1, 1, 1],
        nodes_falsenodeids=[2, 1, 3, 5],
        leaf_targetids=[0, 1, 0, 1, 1, 0],
        leaf_weights=tensor(*floats(c, 6)),
    )
    scores = reference(model)
    c.add(model, zip(x.arrays), "scores")

    # ONNX Runtime swaps the specification's numbers for the softmax and the logistic function.
    model.graph.node[0].attribute.append(helper.make_attribute("post_transform", 2))
    c.add(model, zip(x.arrays), "logistic", lambda x: [1 / (1 + np.exp(-scores(x)[0]))])


def zipped_classifier(c, x, names):
    model = {"coefficients": floats(c, 12), "intercepts": floats(c, 3), "outputs": 2}
    model = c.model("LinearClassifier", [x], classlabels_strings=names, **model)
    zip_map = helper.make_node(
        "ZipMap", ["y1"], ["maps"], domain=c.domain, classlabels_strings=names
    )
    model.graph.node.extend([zip_map, helper.make_node("Identity", ["y0"], ["label"])])
    model.graph.output[0].name, model.graph.output[1].name = "label", "maps"
    return model


def test_string_labels_become_indices_and_maps_rows(c):
    x, names = rows(c), ["setosa", 'a "b"\\\n', "été"]
    model = zipped_classifier(c, x, names)

    def expect(x):
        labels, maps = reference(model)(x)
        table = [[row[name] for name in names] for row in maps]
        return [np.array([names.index(label) for label in labels]), F(table)]

    c.add(model, zip(x.arrays), "ZipMap", expect)


def test_nothing_computes_on_a_label_that_stands_for_a_string(c):
    model = zipped_classifier(c, rows(c), ["10", "20", "30"])
    model.graph.node.append(helper.make_node("Cast", ["label"], ["number"], to=7))
    model.graph.output[0].name = "number"
    assert "integer class labels" in c.refusal(model)


def test_damaged_trees_are_refused(c):
    trees = forest(c, "target", lambda _: [0], trees=1, depth=1)
    for change, words in [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "does not exist"),
        ({"nodes_nodeids": [0, 1, 1]}, "same id"),
        ({"nodes_featureids": [4, 0, 0]}, "need 5 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_values": [1.0]}, "nodes_values"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, '"BRANCH"'),
    ]:
        model = c.model("TreeEnsembleRegressor", [rows(c)], n_targets=1, **trees | change)
        assert words in c.refusal(model)
    assert "cats_strings" in c.refusal(c.model("OneHotEncoder", [rows(c)], cats_strings=["a"]))


def test_no_rows_give_no_results(c):
    trees = forest(c, "target", lambda _: [0])
    model = c.model("TreeEnsembleRegressor", [rows(c)], n_targets=1, **trees)
    c.add(model, [[c.noise(0, 4)]], "no rows", lambda x: [x[:, :1]])
