// Finds nodes, tensors and steps by any words of their names and kinds.
"use strict";

const MOST_RESULTS = 100;
let searchIndex = null;

function makeSearchIndex() {
  const named = values.filter((value) => value.name !== value.producer?.name || value.is_output);
  return [nodes, steps, named].flat().map((thing) => {
    const stops = thing.refusals?.map(({ reason }) => `stop:${reason}`) ?? [];
    const kind = thing.is === "value" ? thing.role : kindOf(thing);
    const [name, text] = [thing.name, [thing.name, kind, ...stops].join(" ")].map((part) =>
      visible(part).toLowerCase()
    );
    return { thing, name, kind: kind.toLowerCase(), text };
  });
}

// Whole matches come first: of a name, then of an operator or a step's number.
function findThings(query) {
  const whole = visible(query).trim().toLowerCase();
  const words = whole.split(/\s+/);
  const rank = ({ name, kind }) => (name === whole ? 0 : kind.split(" ").includes(whole) ? 1 : 2);
  const matches = (searchIndex ??= makeSearchIndex()).filter(({ text }) =>
    words.every((word) => text.includes(word))
  );
  return whole ? matches.sort((a, b) => rank(a) - rank(b)).map(({ thing }) => thing) : [];
}

function searchFor(query) {
  const input = byId("search");
  input.value = query;
  input.focus();
}

function startSearch() {
  const [input, list] = [byId("search"), byId("results")];
  let found = [];
  let active = 0;

  function setShown(isShown) {
    list.hidden = !isShown;
    input.setAttribute("aria-expanded", isShown);
    if (!isShown) input.removeAttribute("aria-activedescendant");
  }

  function activate(index) {
    if (!found.length) return;
    setShown(true);
    list.children[active].setAttribute("aria-selected", false);
    active = (index + found.length) % found.length;
    list.children[active].setAttribute("aria-selected", true);
    list.children[active].scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[active].id);
  }

  function choose(thing) {
    if (!thing) return;
    select(thing);
    byId("graph").focus();
  }

  function update() {
    const all = findThings(input.value);
    found = all.slice(0, MOST_RESULTS);
    active = 0;
    const options = found.map((thing, i) =>
      html(
        "div",
        { id: `result-${i}`, role: "option", onclick: () => choose(thing) },
        html("span", {}, thing.name),
        muted(kindOf(thing)),
      )
    );
    const total = all.length > found.length
      ? `The first ${found.length} of ${formatInteger(all.length)}`
      : counted(all.length, "result");
    fill(list, options, html("p", { class: "muted" }, all.length ? total : "Nothing matches"));
    setShown(input.value.trim() !== "");
    activate(0);
  }

  input.oninput = update;
  input.onfocus = () => {
    input.select();
    update();
  };
  input.onblur = () => setShown(false);
  list.onmousedown = (event) => event.preventDefault(); // which would take the focus and close it
  onKeys(input, {
    ArrowDown: () => activate(active + 1),
    ArrowUp: () => activate(active - 1),
    Enter: () => choose(found[active]),
    Escape: () => byId("graph").focus(),
  });
}
