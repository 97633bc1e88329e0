// Folds a list of items into scopes, repeats and sections.
//
// Every group is a stretch of the topological order, so groups never form a cycle, and none has
// more than MOST_CHILDREN, so a layout takes about the same time whatever the size of the model.
"use strict";

const MOST_CHILDREN = 100;
const MOST_SECTIONS = 16;
const SECTION_SIZE = 40;
const LONGEST_LOOSE_STRETCH = 16;
const SMALLEST_GROUP = 5; // in nodes

// For each place in a list of siblings, how many before it are read at or after it.
function crossingsOf(items) {
  const crossings = new Int32Array(items.length + 2);
  items.forEach((item, i) => {
    let [low, high] = [i, items.length]; // finds the sibling that holds the last reader
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (items[middle].order <= item.lastUse) low = middle;
      else high = middle;
    }
    crossings[i + 1]++;
    crossings[low + 1]--;
  });
  for (let i = 1; i < crossings.length; i++) crossings[i] += crossings[i - 1];
  return crossings;
}

// Where nodes' names have no path, their weights' may: "h.3" of "model.h.3.mlp.weight".
function nameFromWeights(items) {
  const names = items
    .flatMap((item) => item.thing.inputs ?? [])
    .filter((value) =>
      value.role === "constant" && value.readers.length === 1 && /\.\d+\./.test(value.name)
    )
    .map((value) => ({ scope: scopeOf(value.name.replaceAll(".", "/")) }));
  return sharedScope(names)?.match(/([^/]+\/\d+)\/(?:\D*)$/)?.[1].replace("/", ".");
}

function makeRepeat(parts) {
  const repeat = (name, children) =>
    Object.assign(makeGroup("repeat", name, inSections(children)), { copies: parts.length });
  const [first] = parts;
  if (first.length < 3 && first.every((item) => item.is !== "group")) {
    return repeat(first.map((item) => item.title).join(", "), parts.flat());
  }
  const names = parts.map((part) =>
    (part.length === 1 && part[0].name) || scopeName(sharedScope(part)) || nameFromWeights(part)
  );
  const isNamed = names.every(Boolean) && distinct(names).length === parts.length;
  const blocks = parts.map((part, i) =>
    part.length === 1
      ? part[0]
      : makeGroup("block", isNamed ? names[i] : `Block ${i + 1}`, fold(part))
  );
  return repeat(isNamed ? `${names[0]} – ${names.at(-1)}` : "Block", blocks);
}

// `keyOf` gives a string, or false for an item that is like no other.
function withRepeats(items, keyOf) {
  // Short echoes, such as the three projections of an attention layer, read better unfolded.
  const isWorthFolding = (start, period, copies) => {
    const size = sum(items.slice(start, start + period), (item) => item.size || 1);
    return size >= SMALLEST_GROUP || size * copies >= 16;
  };
  const keys = items.map((item, i) => keyOf(item) || i);
  const pieces = [];
  let done = 0;
  for (const cuts of findRepeats(keys, crossingsOf(items), isWorthFolding)) {
    const parts = cuts.slice(1).map((end, i) => items.slice(cuts[i], end));
    pieces.push(items.slice(done, cuts[0]), makeRepeat(parts));
    done = cuts.at(-1);
  }
  return [...pieces, items.slice(done)].flat();
}

// Cuts a list that is too long near even intervals, where the fewest values cross.
function inSections(items) {
  if (items.length <= MOST_CHILDREN) return items;
  const count = Math.min(MOST_SECTIONS, Math.ceil(items.length / SECTION_SIZE));
  const interval = items.length / count;
  const crossings = crossingsOf(items);
  const cuts = Array.from({ length: count + 1 }, (_, i) => {
    const even = Math.round(i * interval);
    let best = even;
    for (let away = 1; i > 0 && i < count && away < interval / 4; away++) {
      for (const cut of [even - away, even + away]) {
        if (crossings[cut] < crossings[best]) best = cut;
      }
    }
    return best;
  });
  return cuts.slice(1).map((end, i) => makeSection(items.slice(cuts[i], end)));
}

function makeSection(items) {
  const group = makeGroup("section", "Ports", inSections(items));
  const ids = leavesOf(group).filter((leaf) => !leaf.isPort).map((leaf) => leaf.thing.id);
  const noun = group.noun === "node" ? "Nodes" : "Steps";
  if (ids.length) group.name = `${noun} ${formatInteger(ids[0])} – ${formatInteger(ids.at(-1))}`;
  return group;
}

// Where groups hold most of a level, long stretches between them fold too, so that a model opens as
// its outline and not as the arithmetic of its masks.
function withOutline(items) {
  if (
    2 * sum(items, (item) => (item.is === "group" ? item.size : 0)) <=
      sum(items, (item) => item.size)
  ) return items;
  const runs = [[]];
  for (const item of items) {
    if (item.children) runs.push([item], []);
    else runs.at(-1).push(item);
  }
  return runs.flatMap((run) => (run.length > LONGEST_LOOSE_STRETCH ? makeSection(run) : run));
}

// Groups neighbours whose names share more of a path than all of the items do. An item that suits
// any scope joins one only from between two of its members, unless it is a port.
function withScopes(items) {
  const shared = sharedScope(items)?.length ?? 0;
  const runs = [{ part: "", members: [] }];
  let waiting = [];
  for (const item of items) {
    if (item.scope === null) {
      (item.isPort && !waiting.length ? runs.at(-1).members : waiting).push(item);
      continue;
    }
    const part = item.scope.slice(shared, item.scope.indexOf("/", shared) + 1);
    if (part !== runs.at(-1).part) runs.push({ part: "", members: waiting }, { part, members: [] });
    else for (const between of waiting) runs.at(-1).members.push(between);
    runs.at(-1).members.push(item);
    waiting = [];
  }
  return [...runs, { part: "", members: waiting }].flatMap(({ part, members }) => {
    const isLarge = members.length > 1 && sum(members, (item) => item.size) >= SMALLEST_GROUP;
    if (!part || !isLarge) return members;
    const children = fold(members);
    return children.length > 1
      ? makeGroup("scope", scopeName(sharedScope(members)) || "/", children)
      : children;
  });
}

// Among loose vertices, repeats of the same types go first, so that a network's stages stay apart.
function fold(items) {
  const exact = withRepeats(
    withScopes(items),
    (item) => item.is !== "group" && `${item.signature} ${item.type}`,
  );
  return inSections(
    withOutline(withRepeats(exact, (item) => item.kind !== "repeat" && item.signature)),
  );
}
