// A sortable table. It makes only the rows that are in view, so their number does not matter.
"use strict";

const ROW_HEIGHT = 28;

// A column is {title, width, value(row), cell(row)?, isText?, hint?}. It starts sorted by `first`.
function makeTable({ label, columns, rows, first, onRow, isSelected = () => false }) {
  let sorted, sortedBy, direction;
  const body = html("div", {
    class: "rows",
    role: "rowgroup",
    style: `height: ${rows.length * ROW_HEIGHT}px`,
  });
  const headers = columns.map((column) =>
    html(
      "div",
      { role: "columnheader", class: column.isText ? null : "number" },
      html("button", { title: column.hint, onclick: () => sortBy(column) }, column.title),
    )
  );
  const element = html(
    "div",
    {
      class: "table",
      role: "grid",
      tabindex: 0,
      "aria-label": label,
      "aria-rowcount": rows.length + 1,
      style: `--columns: ${columns.map((column) => column.width).join(" ")}`,
      onscroll: () => draw(),
    },
    html("div", { class: "head", role: "row" }, headers),
    body,
  );

  function makeRow(row, index) {
    const cells = columns.map(({ isText, value, cell = value }) =>
      html("div", {
        role: "gridcell",
        class: isText ? null : "number",
        title: isText ? value(row) : null,
      }, cell(row))
    );
    const place = { style: `top: ${index * ROW_HEIGHT}px`, "aria-rowindex": index + 2 };
    return html("div", {
      role: "row",
      ...place,
      "aria-selected": isSelected(row),
      onclick: () => onRow(row),
    }, cells);
  }

  function draw() {
    const start = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - 10);
    const shown = sorted.slice(start, start + Math.ceil(innerHeight / ROW_HEIGHT) + 20);
    fill(body, shown.map((row, i) => makeRow(row, start + i)));
  }

  function sortBy(column) {
    direction = column === sortedBy ? -direction : column.isText || column.isRising ? 1 : -1;
    sortedBy = column;
    const compare = column.isText
      ? new Intl.Collator("en", { numeric: true }).compare
      : (a, b) => a - b;
    sorted = rows.toSorted((a, b) => direction * compare(column.value(a), column.value(b)));
    const order = direction > 0 ? "ascending" : "descending";
    headers.forEach((header, i) =>
      header.setAttribute("aria-sort", columns[i] === column ? order : "none")
    );
    element.scrollTop = 0;
    draw();
  }

  function showSelection() {
    const top = sorted.findIndex(isSelected) * ROW_HEIGHT;
    if (top >= 0) {
      element.scrollTop = clamp(
        element.scrollTop,
        top + 2 * ROW_HEIGHT + 4 - element.clientHeight,
        top,
      );
    }
    draw();
  }

  sortBy(columns.find((column) => column.title === first));
  return { element, draw, showSelection, rows: () => sorted };
}
