"""Drives reports in Chromium. With ZOO set to the zoo's folder, two of its models join in."""

import json
import os
import re
from pathlib import Path

import onnx
import pytest
from playwright.sync_api import expect

import report_models
from command import weir
from large_graphs import make_model
from report_page import (
    column,
    embedded,
    expect_selected,
    heading,
    items,
    labels,
    make_report,
    overlaps,
    search,
    show,
)

ZOO = os.environ.get("ZOO")
MODELS = ["residual", "transformer", "nested", *(["resnet50", "gpt2"] if ZOO else [])]
NANOSECONDS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """Gives a model's report, with a profile."""
    reports = {}

    def report_of(name):
        if name not in reports:
            folder = tmp_path_factory.mktemp(name)
            save = getattr(report_models, f"save_{name}", None)
            model = folder / "model.onnx" if save else Path(ZOO) / name
            if save:
                save(model)
            reports[name] = make_report(model, folder, "--profile", "--threads", "2")
        return reports[name]

    return report_of


def nanoseconds(text):
    number, _, unit = text.partition(" ")
    return float(number) * NANOSECONDS[unit] if unit else 0


@pytest.mark.parametrize("name", MODELS)
def test_search_select_expand_and_sort(name, profiled, visit):
    report = profiled(name)
    page, document = visit(report), embedded(report, "model")
    nodes, steps = document["source"]["nodes"], document["steps"]

    page.get_by_role("button", name="Collapse all").click()
    count = items(page).count()
    first_closed = items(page, expanded=False).first.get_attribute("id")
    page.locator(f"#{first_closed}").click()
    expect(page.locator(f"#{first_closed}")).to_have_attribute("aria-expanded", "true")
    assert items(page).count() > count
    page.locator(f"#{first_closed} .chevron").click(force=True)
    expect(items(page)).to_have_count(count)

    # The last product in a block is several levels down.
    products = [s for s in steps if s["group"] == "anchor"]
    step = products[-2 if len(products) > 1 else 0]
    assert f"{nodes[step['node']]['op']} {step['name']}" not in labels(page)
    search(page, step["name"])
    expect_selected(page, step["name"])
    details = page.get_by_role("region", name="Details")
    expect(details).to_contain_text(f"Step {step['id']}")
    expect(details).to_contain_text(step["refusals"][0]["message"])

    table = show(page, "Kernels")
    expect(table.get_by_role("row", selected=True)).to_contain_text(step["name"])
    for is_descending in (False, True):
        table.get_by_role("button", name="Time").click()
        times = [nanoseconds(text) for text in column(page, "Time")]
        assert times == sorted(times, reverse=is_descending)
        assert times[0] != times[-1]
    slowest = max(embedded(report, "profile")["steps"], key=lambda row: row["time"])
    assert times[0] == pytest.approx(slowest["time"], rel=0.006)
    table.get_by_role("button", name="#").click()
    launches = [s for s in steps if s["kind"] not in ("if", "loop")]
    assert column(page, "#")[:40] == [str(s["id"]) for s in launches[:40]]
    table.get_by_role("row").nth(2).click()
    expect_selected(page, launches[1]["name"])

    for graph in ("Source", "Plan"):
        page.get_by_role("button", name=graph, exact=True).click()
        page.get_by_role("button", name="Expand all").click()
        expect(items(page, expanded=False)).to_have_count(0)
        assert overlaps(page) == []
    assert page.locator(".item:not(.group)").count() == len(launches)


@pytest.mark.parametrize("name", MODELS)
def test_the_charts_lead_to_their_steps(name, profiled, visit):
    report = profiled(name)
    page, profile = visit(report), embedded(report, "profile")
    steps = embedded(report, "model")["steps"]

    roofline = show(page, "Roofline")
    expect(roofline).to_contain_text(re.compile(r"Memory [\d.,]+ GB/s.*Peak [\d.,]+ GFLOP/s"))
    plotted = [row for row in profile["steps"] if row["time"] and row["flops"]]
    expect(roofline.get_by_role("option")).to_have_count(len(plotted))
    heights = [
        roofline.locator(f"#point-{row['step']}").evaluate("point => point.cy.baseVal.value")
        for row in sorted(plotted, key=lambda row: row["flops"] / row["time"])
    ]
    assert heights == sorted(heights, reverse=True)
    assert heights[0] > heights[-1]
    front = roofline.get_by_role("option").last
    step = steps[int(front.get_attribute("id").removeprefix("point-"))]
    front.click()
    expect_selected(page, step["name"])

    canvas = show(page, "Timeline").get_by_role("img")
    expect(canvas).to_have_attribute("aria-label", re.compile("Workers.*Live memory.*Arena"))
    pixels = (canvas.bounding_box()["width"] - 94) / profile["span_time"]
    longest = max(profile["spans"], key=lambda span: span["end"] - span["start"])
    x = pixels * (longest["start"] + longest["end"]) / 2
    canvas.click(position={"x": 74 + x, "y": 45 + 40 * longest["worker"]})
    near = [s for s in profile["spans"] if pixels * s["start"] - 3 < x < pixels * s["end"] + 3]
    badge = re.compile("|".join(f"^#{span['step']} " for span in near))
    expect(page.locator("#details .badge")).to_have_text(badge)


def test_repeats_are_folded_and_named(profiled, visit):
    assert labels(visit(profiled("residual"))) == [
        "input x",
        "Conv /stem/Conv",
        "Sigmoid /stem/Sigmoid",
        "repeat layers.0 \u2013 layers.3",
        "GlobalAveragePool /pool",
        "output /pool:0",
    ]
    page = visit(profiled("transformer"))
    items(page, name="repeat Block").click()
    assert labels(page, expanded=False) == ["block Block 1", "block Block 2", "block Block 3"]
    items(page, name="Block 2").click()
    inside = page.locator("[aria-level='3']").evaluate_all("all => all.map(a => a.ariaLabel)")
    assert (inside[0], inside[-1]) == (
        "LayerNormalization node_LayerNormalization_11",
        "Add node_Add_20",
    )

    assert "Shape node_Shape_0" not in labels(page)
    search(page, "node_Shape_0")
    expect_selected(page, "node_Shape_0")
    expect(page.get_by_label("Sizes and constants")).to_be_checked()


def test_regions_nest(profiled, visit):
    page = visit(profiled("nested"))
    search(page, "innermost")
    levels = ["Loop refine", "If choose", "region then_branch", "Loop polish", "Tanh innermost"]
    for level, name in enumerate(levels, 1):
        expect(items(page, name=name)).to_have_attribute("aria-level", str(level))
    expect(page.locator("#details")).to_contain_text("Inside" + "polish body")


def test_nodes_steps_and_code_link_both_ways(profiled, visit):
    report = profiled("residual")
    page, name = visit(report), "/layers/layers.1/conv2/Conv"
    details = page.get_by_role("region", name="Details")
    search(page, "layers.1/Add")
    assert page.locator(".related").evaluate_all("all => all.map(item => item.ariaLabel)") == [
        f"Conv {name}",
        "Add /layers/layers.1/Add",
        "Relu /layers/layers.1/Relu_1",
    ]
    expect(page.locator(".edge.fused")).to_have_count(4)  # one is in the stem

    for stage, title in [("kernel", "Kernel IR"), ("assembly", "Assembly")]:
        model = report.parent / "model.onnx"
        flags = "--stage", stage, "--node", name, "--format", "json"
        (kernel,) = [k for k in json.loads(weir("inspect", model, *flags))["kernels"] if k["code"]]
        details.get_by_role("button", name=title).click()
        assert page.get_by_role("region", name=title).inner_text().split() == kernel["code"].split()

    page.get_by_label("Steps that share this code").select_option(index=2)
    expect_selected(page, "/layers/layers.2/conv2/Conv")
    details.get_by_role("button", name="/layers/layers.2/Relu_1 Relu").click()
    expect_selected(page, "/layers/layers.2/Relu_1")


def test_the_keyboard_is_enough(profiled, visit):
    page = visit(profiled("residual"))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("g", *["ArrowDown"] * 4, "ArrowRight", "ArrowRight", "Enter", "ArrowDown")
    expect_selected(page, "/layers/layers.0/conv1/Conv")
    press("ArrowLeft", "ArrowLeft")
    expect(items(page, selected=True, expanded=False)).to_have_count(1)

    before = items(page, selected=True).bounding_box()
    press("Shift+ArrowRight")
    assert items(page, selected=True).bounding_box()["x"] == pytest.approx(before["x"] - 80)
    press("+")
    grown = items(page, selected=True).bounding_box()["width"] / before["width"]
    assert grown == pytest.approx(1.4, abs=0.02)

    press("v", "ArrowRight", "Tab", "Home")
    expect(heading(page)).to_have_text(column(page, "Source node")[0])
    press("Tab", "Enter")
    expect(page.get_by_role("columnheader").first).to_have_attribute("aria-sort", "ascending")
    press("d", "Escape")
    expect(heading(page)).to_have_count(0)
    press("?")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_the_mouse_pans_and_zooms(profiled, visit):
    page = visit(profiled("residual"))
    item = items(page, name="Sigmoid")
    before = item.bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] + 70, before["y"] - 10)
    page.mouse.up()
    assert item.bounding_box() == {**before, "x": before["x"] + 50, "y": before["y"] - 30}
    expect(heading(page)).to_have_count(0)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(page.locator("#scene")).to_have_attribute("transform", re.compile(r"scale\(1\.\d"))


def test_heat_and_themes(profiled, visit):
    def brightness(locator, name):
        colour = locator.evaluate(f"element => getComputedStyle(element).{name}")
        oklab = re.match(r"oklab\(([\d.]+)", colour)
        return float(oklab[1]) if oklab else int(re.search(r"\d+", colour)[0]) / 255

    page = visit(profiled("residual"), color_scheme="dark")
    body = page.locator("body")
    assert brightness(body, "backgroundColor") < 0.2 < 0.8 < brightness(body, "color")
    page.get_by_role("button", name="Switch between light and dark").click()
    assert brightness(body, "color") < 0.2 < 0.8 < brightness(body, "backgroundColor")
    hot, cold = (items(page, name=name).locator(".face") for name in ("repeat", "/pool"))
    assert brightness(hot, "fill") < brightness(cold.first, "fill")


def test_memory_is_alive_from_its_writer_to_its_last_reader(tmp_path, visit):
    """The most is at the second product, which has 256 and 512 floats of each of 4 rows."""
    b, x = report_models.Builder(), "x"
    for i, shape in enumerate([(8, 256), (256, 512), (512, 16)]):
        x = b.op("MatMul", f"product_{i}", x, b.weight(*shape))
    b.save(tmp_path / "model.onnx", [4, 8], x, [4, 16])
    canvas = show(visit(make_report(tmp_path / "model.onnx", tmp_path)), "Memory").get_by_role(
        "img"
    )
    expect(canvas).to_have_attribute("aria-label", re.compile(r"^Live memory[^.]*, to 12 KiB\."))
    for place, alive in [(1 / 6, "4.13 KiB"), (3 / 6, "12 KiB"), (5 / 6, "8.25 KiB")]:
        canvas.hover(position={"x": 74 + place * (canvas.bounding_box()["width"] - 94), "y": 100})
        expect(canvas.page.get_by_role("tooltip")).to_have_text(f"{alive} alive")


def test_a_blocked_model_shows_its_fault(tmp_path, visit):
    report_models.save_blocked(tmp_path / "model.onnx")
    page = visit(make_report(tmp_path / "model.onnx", tmp_path), "#last")
    expect_selected(page, "last")
    expect(page.get_by_role("tab")).to_have_text(["Overview"])
    page.locator(".alert").get_by_role("button", name="odd_one").click()
    expect_selected(page, "odd_one")
    expect(page.locator(".item.blocked")).to_have_count(1)


@pytest.mark.parametrize("kind", ["weir", "ir", "empty"])
def test_other_kinds_of_model(kind, tmp_path, visit):
    model = tmp_path / f"model.{kind}"
    if kind == "weir":
        report_models.save_nested(tmp_path / "model.onnx")
        weir("compile", tmp_path / "model.onnx", "-o", model)
    else:
        result = "exp(x)" if kind == "ir" else "x"
        model.write_text(f"weir 1\ninput x: f32[n]\noutput y = {result}\n")
    page = visit(make_report(model, tmp_path, "--profile"))
    for tab in page.get_by_role("tab").all():
        tab.click()
    page.get_by_role("button", name="Plan", exact=True).click()
    page.locator(".item:not(.group)").last.click()
    expect(page.locator("#details")).to_contain_text("Writes")


def test_a_graph_with_no_structure_is_drawn_a_little_at_a_time(tmp_path, visit):
    onnx.save(make_model("random_graph", 10_000, False), tmp_path / "model.onnx")
    page = visit(make_report(tmp_path / "model.onnx", tmp_path))
    assert 3 < items(page).count() < 30
    search(page, "v7777")
    expect_selected(page, "v7777")
    assert items(page).count() < 200
    assert overlaps(page) == []

    table = show(page, "Kernels")
    assert int(table.get_by_role("grid").get_attribute("aria-rowcount")) > 2000
    assert table.get_by_role("row").count() < 100
    expect(table.get_by_role("row", selected=True).first).to_be_in_viewport()
