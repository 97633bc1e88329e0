// Builds the tree of a list of vertices, and gives each of its groups the edges that it must draw.
"use strict";

const LONGEST_SCOPE = 300; // in characters, which bounds how deep scopes nest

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
    const scope = (!vertex.isPort && scopeOf(vertex.name.slice(0, LONGEST_SCOPE))) || null;
    Object.assign(vertex, {
      noun,
      order,
      scope,
      signature: `(${vertex.title})`,
      lastUse: order,
      size: vertex.isPort ? 0 : 1,
    });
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
