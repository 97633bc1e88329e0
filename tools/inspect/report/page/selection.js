// The one selection that every part of the page shows.
"use strict";

const selection = {
  thing: null, // a node, value, step, buffer or group of the graph
  steps: new Set(), // those that it stands for
  listeners: [],
};

function stepsOf(thing) {
  switch (thing?.is) {
    case "step":
      return [thing];
    case "node":
      return thing.steps;
    case "value":
      return thing.role === "computed" ? stepsOf(thing.producer) : [];
    case "buffer":
      return thing.writers;
    case "group":
      return distinct(leavesOf(thing).flatMap((leaf) => stepsOf(leaf.thing)));
    default:
      return [];
  }
}

// `origin` names the part of the page that chose it, which should not then scroll under the
// pointer.
function select(thing, origin) {
  selection.thing = thing;
  selection.steps = new Set(stepsOf(thing));
  for (const listener of selection.listeners) listener(origin);
}

const onSelection = (listener) => selection.listeners.push(listener);

// Keys that walk through `list()` from the first of its items that is selected.
function walkingKeys(list, origin) {
  const go = (place) => () => {
    const items = list();
    let at = items.indexOf(selection.thing);
    if (at < 0) at = items.findIndex((item) => selection.steps.has(item));
    if (items.length) select(items[clamp(place(at), 0, items.length - 1)], origin);
  };
  return {
    ArrowDown: go((at) => at + 1),
    ArrowUp: go((at) => at - 1),
    PageDown: go((at) => at + 10),
    PageUp: go((at) => at - 10),
    Home: go(() => 0),
    End: go(() => Infinity),
  };
}
