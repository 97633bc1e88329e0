"""Names from a model stay text in a report, and in a notebook."""

from playwright.sync_api import expect

from command import WEIR
from report_models import save_named
from report_page import heading, items, make_report, show

# Each as the model has it, and as the page must show it.
NAMES = {
    b"</script><script>alert(1)</script>": None,
    b"<!--<script>": None,
    b"</style></svg><img src=x onerror=alert(1)>": None,
    b"\"'`\\ ${alert(1)} &lt;": None,
    b"<!-- data -->%s%n": None,
    b"__proto__": None,
    b"two\r\nlines": r"two\x0d\x0alines",
    b"\x1b[31mred\x1b]0;title\x07": r"\x1b[31mred\x1b]0;title\x07",
    b"not \xff\xc3 UTF-8": "not \ufffd\ufffd UTF-8",
    "right\u202eleft\u2028 \u6a21\U0001f600".encode(): "right\\u202eleft\\u2028 \u6a21\U0001f600",
}
SHOWN = [shown or name.decode() for name, shown in NAMES.items()]


def check_names(page):
    for name in SHOWN:
        page.get_by_role("combobox", name="Search").fill(name)
        page.get_by_role("option").first.click()
        expect(heading(page)).to_have_text(name)
        expect(items(page, selected=True)).to_have_attribute("aria-label", f"MatMul {name}")
    for view in ("Code", "Kernels"):
        panel = show(page, view)
    for name in SHOWN:
        expect(panel.get_by_role("gridcell", name=name, exact=True)).to_have_count(1)
    expect(page.locator("img")).to_have_count(0)


def test_names_stay_text(tmp_path, visit):
    model = tmp_path / "<img src=x>\n\"'.onnx"
    save_named(model, list(NAMES))
    report = make_report(model, tmp_path, "--profile")
    assert not set(report.read_bytes().decode()) & set("\x1b\x07\r")
    page = visit(report)
    expect(page).to_have_title("<img src=x>\\x0a\"'.onnx \u2013 Weir")
    check_names(page)

    show(page, "Roofline").get_by_role("option").last.hover()
    assert page.get_by_role("tooltip").locator("div").first.text_content() in SHOWN
    show(page, "Timeline")


def test_a_notebook_and_its_reports_leave_each_other_alone(tmp_path, visit, monkeypatch):
    monkeypatch.syspath_prepend(WEIR.parent / "python")
    import weir

    save_named(tmp_path / "model.onnx", list(NAMES))
    cell = weir.inspect(tmp_path / "model.onnx")._repr_html_()
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8"><link rel="icon" href="data:,">{cell}{cell}<p>end')
    page = visit(notebook)
    assert page.evaluate("[...document.body.children].map(e => e.tagName)") == ["IFRAME"] * 2 + [
        "P"
    ]
    first, second = page.main_frame.child_frames
    check_names(first)
    expect(heading(second)).to_have_count(0)
    assert first.evaluate("origin") == "null"
