// Folds vertices into a tree of regions, repeats, blocks, scopes and sections.
//
// Every group is a stretch of the topological order, so groups never form a cycle, and none has
// more than MOST_CHILDREN, so a layout takes about the same time whatever the size of the model.
"use strict";

const MOST_CHILDREN = 100;
const MOST_SECTIONS = 16;
const SECTION_SIZE = 40;
const LONGEST_LOOSE_STRETCH = 16;
const SMALLEST_SCOPE = 5; // in nodes
const LONGEST_SCOPE = 300; // in characters, which bounds how deep scopes nest

function walk(root, descends = () => true) {
  const found = [];
  for (const stack = [root]; stack.length;) {
    const item = stack.pop();
    found.push(item);
    if (item.children && descends(item)) stack.push(...item.children.toReversed());
  }
  return found;
}

const leavesOf = (group) => walk(group).filter((item) => item.thing !== item);

function ancestorsOf(item) {
  const ancestors = [];
  while ((item = item.parent)) ancestors.push(item);
  return ancestors;
}

function adopt(item, children) {
  item.children = children;
  for (const child of children) child.parent = item;
  item.size += sum(children, (child) => child.size);
  item.time += sum(children, (child) => child.time);
  item.lastUse = Math.max(item.lastUse, largest(children, (child) => child.lastUse));
  return item;
}

function makeGroup(kind, name, children) {
  const { noun, order } = children[0] ?? {};
  const group = {
    is: "group",
    kind,
    name,
    noun,
    order,
    scope: sharedScope(children),
    size: 0,
    time: 0,
    lastUse: 0,
  };
  group.thing = group;
  return adopt(group, children);
}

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

// The path that the items' names share, such as "/layer3/layer3.1/". Ports, which have none, suit any.
function sharedScope(items) {
  const scopes = items.map((item) => item.scope).filter((scope) => scope !== null);
  return scopes.length === 0 ? null : scopes.reduce((shared, scope) => {
    let length = 0;
    while (length < shared.length && shared[length] === scope[length]) length++;
    return scopeOf(shared.slice(0, length));
  });
}

const scopeOf = (name) => name.slice(0, name.lastIndexOf("/") + 1);
const scopeName = (scope) => scope?.split("/").at(-2) ?? "";

// A name without the scope that its group already shows.
const shortName = (
  item,
) => (["scope", "block"].includes(item.parent.kind)
  ? item.name.slice(item.parent.scope?.length)
  : item.name);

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
  const copies = parts.length;
  if (parts[0].length < 3) {
    const name = parts[0].map((item) => item.title).join(", ");
    return Object.assign(makeGroup("repeat", name, inSections(parts.flat())), { copies });
  }
  const scopes = parts.map((part) => scopeName(sharedScope(part)) || nameFromWeights(part));
  const isNamed = scopes.every(Boolean) && distinct(scopes).length === copies;
  const blocks = parts.map((part, i) =>
    makeGroup("block", isNamed ? scopes[i] : `Block ${i + 1}`, fold(part))
  );
  const name = isNamed ? `${scopes[0]} – ${scopes.at(-1)}` : "Block";
  return Object.assign(makeGroup("repeat", name, inSections(blocks)), { copies });
}

function withRepeats(items, keyOf) {
  const keys = items.map((item, i) => (item.is === "group" ? `${i}` : `:${keyOf(item)}`));
  const pieces = [];
  let done = 0;
  for (const cuts of findRepeats(keys, crossingsOf(items))) {
    pieces.push(
      items.slice(done, cuts[0]),
      makeRepeat(cuts.slice(1).map((end, i) => items.slice(cuts[i], end))),
    );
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

// Groups neighbours whose names share more of a path than all of the items do.
function withScopes(items) {
  const shared = sharedScope(items)?.length ?? 0;
  const runs = [];
  for (const item of items) {
    const part = item.scope?.slice(shared, item.scope.indexOf("/", shared) + 1);
    if (runs.length && (part ?? runs.at(-1).part) === runs.at(-1).part) {
      runs.at(-1).members.push(item);
    } else runs.push({ part, members: [item] });
  }
  return inSections(withOutline(runs.flatMap(({ part, members }) => {
    if (!part || members.length < 2 || sum(members, (item) => item.size) < SMALLEST_SCOPE) {
      return members;
    }
    return makeGroup("scope", scopeName(sharedScope(members)) || "/", withScopes(members));
  })));
}

// Exact repeats go first, so that a network's stages stay apart. Then come those whose sizes differ.
function fold(items) {
  const exact = withRepeats(items, (item) => `${item.title} ${item.size} ${item.type}`);
  return withScopes(withRepeats(exact, (item) => `${item.title} ${item.size}`));
}

// Files an edge under each group that it runs through. Where it crosses the group's border, `from`
// or `to` is null, and it takes the port of `owner`. A holder owns the results that it is given.
function routeEdge(origin, target) {
  let [from, to] = [origin, target];
  const file = (group, a, b) => {
    const owner = group === target ? target : origin;
    (group.edges ??= []).push({ from: a, to: b, origin, target, owner });
  };
  while (from.parent !== to.parent) {
    if (from.depth >= to.depth) {
      file(from.parent, from, null);
      from = from.parent;
    } else {
      file(to.parent, null, to);
      to = to.parent;
    }
  }
  if (from !== to) file(from.parent, from, to);
}

function buildTree(vertices, noun) {
  vertices.forEach((vertex, order) => {
    const scope = vertex.isPort ? null : scopeOf(vertex.name.slice(0, LONGEST_SCOPE));
    Object.assign(vertex, { noun, order, scope, lastUse: order, size: vertex.isPort ? 0 : 1 });
    for (const source of vertex.sources) source.lastUse = order;
  });

  const held = Map.groupBy(vertices, (vertex) => vertex.holder);
  for (const holder of vertices.toReversed()) {
    if (!held.has(holder)) continue;
    const regions = [...Map.groupBy(held.get(holder), (vertex) => vertex.region)];
    const groups = regions.map(([name, inside]) =>
      Object.assign(makeGroup("region", name, fold(inside)), { isOpen: true })
    );
    adopt(holder, groups.length > 1 ? groups : groups[0].children);
  }

  const top = held.get(null) ?? [];
  const pinned = (ports) => (ports > 0 && ports <= MOST_PINNED_PORTS ? ports : 0);
  const start = pinned(top.findIndex((vertex) => !vertex.isPort));
  const end = top.length - pinned(top.toReversed().findIndex((vertex) => !vertex.isPort));
  const root = makeGroup(
    "root",
    "",
    [top.slice(0, start), fold(top.slice(start, end)), top.slice(end)].flat(),
  );
  root.isOpen = true;

  walk(root).forEach((item, key) =>
    Object.assign(item, { key, depth: item === root ? 0 : item.parent.depth + 1 })
  );
  for (const vertex of vertices) {
    for (const origin of [...vertex.sources, ...vertex.results]) routeEdge(origin, vertex);
  }
  return root;
}
