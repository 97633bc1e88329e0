// Small pieces that several views share.
"use strict";

const FAMILY_NAMES = {
  product: "Product",
  attention: "Attention",
  reduction: "Reduction",
  map: "Other",
};

const muted = (...children) => html("span", { class: "muted" }, children);
const mono = (...children) => html("span", { class: "mono" }, children);
const dot = (family) => html("i", { class: `dot ${family}` });
const note = (...children) => html("p", { class: "note" }, children);
const legendEntry = (mark, label) => html("span", {}, html("i", { class: mark }), label);

function chartLegend(remark, ...others) {
  const present = new Set(steps.map((step) => step.family));
  const families = Object.entries(FAMILY_NAMES)
    .filter(([family]) => present.has(family))
    .map(([family, name]) => legendEntry(`dot ${family}`, name));
  const spacer = html("span", { class: "spacer" });
  return html("div", { class: "legend" }, families, others, spacer, html("span", {}, remark));
}

function bar(share, label, kind = "") {
  const filled = html("i", { style: `width: ${100 * Math.min(share, 1)}%` });
  return html("span", { class: `bar ${kind}` }, html("span", {}, filled), html("span", {}, label));
}

function section(title, ...children) {
  const content = children.flat().filter(Boolean);
  return content.length > 0 && html("section", {}, html("h3", {}, title), content);
}

// Rows of [label, value], less those with no value.
function facts(...rows) {
  const known = rows.filter((row) => row && (row[1] || row[1] === 0));
  const pairs = known.map((
    [label, value],
  ) => [html("dt", { title: label }, label), html("dd", {}, value)]);
  return known.length > 0 && html("dl", { class: "facts" }, pairs);
}

// What a thing is, in a word or two, to go beside its name.
function kindOf(thing) {
  switch (thing.is) {
    case "node":
      return thing.op;
    case "step":
      return `#${thing.id} ${thing.schedule}`;
    case "group":
      return counted(thing.size, thing.noun);
    default:
      return thing.type ?? "";
  }
}

function linkTo(thing, kind = kindOf(thing), name = thing.name ?? thing.kind) {
  return html(
    "button",
    { class: "link", title: name, onclick: () => select(thing) },
    name,
    " ",
    muted(kind),
  );
}

// A list that starts with its first few items, since one node can have thousands of readers.
function shortList(items, render, first = 8) {
  if (!items.length) return false;
  const list = html("ul", { class: "list" });
  const show = (start, count) => {
    const rows = items.slice(start, start + count).map((item) => html("li", {}, render(item)));
    list.append(...rows);
    const rest = items.length - start - count;
    if (rest > 0) {
      const onclick = () => {
        more.remove();
        show(start + count, 200).querySelector("button")?.focus();
      };
      const more = html(
        "li",
        {},
        html("button", { class: "link more", onclick }, `${formatInteger(rest)} more`),
      );
      list.append(more);
    }
    return rows[0];
  };
  show(0, items.length === first + 1 ? first + 1 : first);
  return list;
}

// Buttons of which one is pressed. Returns a function that presses one by its key.
function segments(element, choices, onChoice) {
  const press = (chosen) => {
    choices.forEach(([key], i) => element.children[i].setAttribute("aria-pressed", key === chosen));
    onChoice(chosen);
  };
  fill(
    element,
    choices.map(([key, label]) => html("button", { onclick: () => press(key) }, label)),
  );
  return press;
}

// Shows a heading and some lines beside the pointer, or with no lines hides them.
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  fill(tooltip, lines.filter(Boolean).map((line) => html("div", {}, line)));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = event.clientY + 16;
  tooltip.style.left = `${clamp(event.clientX + 12, 4, innerWidth - width - 4)}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 8}px`;
}
