// Lays out what is expanded with dagre, one group at a time from the inside out.
//
// An open group is a large box in its parent's layout. Edges cross its border at ports, which are
// points in its own first and last ranks.
"use strict";

const CARD_HEIGHT = 44;
const GROUP_CARD = { width: 248, height: 52 };
const PORT_HEIGHT = 26;
const HEADER_HEIGHT = 30;
const PADDING = 14;
const LABEL_HEIGHT = 19; // for a type, beside the straight start of an edge
const BEND_HEIGHT = 22;
const MOST_PORTS = 8; // beyond which a border's edges share one

// dagre's time grows with the edges, and with the ranks that each one passes.
const MOST_EDGES = 240;
const MOST_BENDS = 500;

function sizeOf(item, cardWidth) {
  if (item.isOpen) return item.layout;
  if (item.isPort) {
    return {
      width: widthFor(textWidth(item.name.slice(0, 40), "title") + 28, 64),
      height: PORT_HEIGHT,
    };
  }
  return item.children ? GROUP_CARD : { width: cardWidth, height: CARD_HEIGHT };
}

// Widths come in a few sizes, so that blocks with different names still share a layout.
const widthFor = (needed, least) => clamp(Math.ceil(needed / 24) * 24, least, 216);

// One width suits all of a group's cards.
function cardWidthIn(group) {
  const needed = (item) =>
    Math.max(
      textWidth(item.title, "title") + (item.time ? 72 : 36),
      textWidth(shortName(item).slice(0, 60), "small") + 60,
    );
  return widthFor(
    largest(group.children.filter((item) => !item.children && !item.isPort), needed),
    120,
  );
}

// The port of an open item that an edge from `origin` takes. `side` is "entries" or "exits".
function portOf(item, side, origin) {
  const ports = item.isOpen ? item.layout[side] : null;
  return ports?.get(origin) ?? ports?.get("all");
}

function makePorts(edges) {
  const owners = distinct(edges.map((edge) => edge.owner));
  return new Map((owners.length > MOST_PORTS ? ["all"] : owners).map((owner) => [owner, { x: 0 }]));
}

function isFused({ origin, target }) {
  if ([origin, target].some((end) => end.thing.is !== "node" || end.children)) return false;
  const [fewer, more] = [origin.thing, target.thing].sort((a, b) =>
    a.steps.length - b.steps.length
  );
  more.stepSet ??= new Set(more.steps);
  return fewer.steps.some((step) => more.stepSet.has(step));
}

// One link for each line to draw, between indices into `boxes`.
function makeLinks(group, boxes) {
  const indices = new Map(boxes.map((box, i) => [box.item ?? box.port, i]));
  const links = new Map();
  for (const edge of group.edges ?? []) {
    const { from, to, origin, owner } = edge;
    const source = indices.get(from ?? portOf(group, "entries", owner));
    const target = indices.get(to ?? portOf(group, "exits", owner));
    const exit = from && portOf(from, "exits", origin);
    const entry = to && edge.target !== to && portOf(to, "entries", origin);
    const key = `${source} ${target} ${exit?.x} ${entry?.x}`;
    if (!links.has(key)) links.set(key, { source, target, exit, entry, from, to, edges: [] });
    links.get(key).edges.push(edge);
  }
  const labelled = new Set();
  for (const link of links.values()) {
    const [{ origin }] = link.edges;
    link.isFused = link.edges.every(isFused);
    if (link.isFused || !link.from || link.exit || labelled.has(link.from)) continue;
    if (link.edges.every((edge) => edge.origin === origin)) link.type = origin.type;
    labelled.add(link.from);
  }
  return [...links.values()];
}

// Ranks each box just below its last source, with the entries above all and the exits below.
function rankBoxes(boxes, pairs) {
  const ranks = boxes.map((box) => (box.item ? 1 : 0));
  for (const [source, target] of pairs) ranks[target] = Math.max(ranks[target], ranks[source] + 1);
  const bottom = largest(boxes.map((box, i) => (box.item ? ranks[i] : 0)), Number) + 1;
  return ranks.map((rank, i) => (boxes[i].port && rank > 0 ? bottom : rank));
}

// The edges that dagre is given, as [source, target, fewest ranks apart]: of a tangle, only the
// shortest, which keeps it legible. Those of ports are long enough to reach the borders.
function affordablePairs(boxes, links) {
  const unique = new Map(
    links.map(({ source, target }) => [`${source} ${target}`, [source, target]]),
  );
  const pairs = [...unique.values()].sort((a, b) => a[1] - b[1]);
  const ranks = rankBoxes(boxes, pairs);
  const span = ([source, target]) => Math.max(1, ranks[target] - ranks[source]);
  const isTangled = sum(pairs, (pair) => span(pair) - 1) > Math.min(MOST_BENDS, 12 * boxes.length);
  let budget = isTangled ? boxes.length : Infinity;
  return pairs
    .sort((a, b) => span(a) - span(b))
    .slice(0, MOST_EDGES)
    .filter((pair) => (budget -= span(pair) - 1) >= 0)
    .map((pair) => [...pair, pair.some((i) => boxes[i].port) ? span(pair) : 1]);
}

const dagreResults = new Map(); // by the problem's text, since blocks repeat

function runDagre(boxes, pairs) {
  const key = JSON.stringify([boxes.map(({ width, height }) => [width, height]), pairs]);
  if (!dagreResults.has(key)) {
    const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 22, edgesep: 14, ranksep: 20 });
    boxes.forEach(({ width, height }, i) => graph.setNode(`n${i}`, { width, height }));
    for (const [source, target, minlen] of pairs) {
      graph.setEdge(`n${source}`, `n${target}`, { minlen });
    }
    dagre.layout(graph);
    dagreResults.set(key, graph);
  }
  return dagreResults.get(key);
}

// A line runs straight down through each rank, and bends only in the gaps, so it crosses no box.
function pathThrough(stops) {
  const round = (number) => Math.round(number * 10) / 10;
  return stops.map(({ x, top, bottom }, i) => {
    if (i === 0) return `M${round(x)} ${round(top)}V${round(bottom)}`;
    const before = stops[i - 1];
    const middle = round((before.bottom + top) / 2);
    return `C${round(before.x)} ${middle} ${round(x)} ${middle} ${round(x)} ${round(top)}V${
      round(bottom)
    }`;
  }).join("");
}

// dagre's ranks, by their centres, from the top.
function findRanks(boxes) {
  const byCentre = [...Map.groupBy(boxes, (box) => box.centre)].sort((a, b) => a[0] - b[0]);
  return new Map(byCentre.map(([centre, inRank]) => {
    const rank = { boxes: inRank, height: largest(inRank, (box) => box.height) };
    for (const box of inRank) box.rank = rank;
    return [centre, rank];
  }));
}

// Where a link's line lies in each rank from its source to its target. A port has no rank.
function stopsOf(link, boxes, ranks, points) {
  const [source, target] = [boxes[link.source], boxes[link.target]];
  const stopAt = (box, port) => ({ x: box.x + (port ? port.x : box.width / 2), rank: box.rank });
  const passed = points.filter(({ y }) => ranks.has(y)).map(({ x, y }) => ({
    x,
    rank: ranks.get(y),
  }));
  const stops = [stopAt(source, link.exit), ...passed, stopAt(target, link.entry)];

  // An edge from the side lands on that side, clear of one that comes straight down. One that is
  // nearly straight is made so.
  const [before, last] = stops.slice(-2);
  const away = before.x - last.x;
  if (target.item && !link.entry) {
    last.x += Math.abs(away) < target.width / 3 ? away : (Math.sign(away) * target.width) / 3;
  }
  return stops;
}

// Gives each gap only the room that its edges need, so that a fused chain stays tight.
function stackRanks(ranks, links, top) {
  for (const { stops, type } of links) {
    if (type) stops[0].rank.hasLabel = true;
    stops.slice(0, -1).forEach(({ x, rank }, i) => {
      if (rank && Math.abs(x - stops[i + 1].x) > 0.5) rank.hasBend = true;
    });
  }
  for (const rank of ranks.values()) {
    const floor = top + rank.height;
    for (const box of rank.boxes) {
      box.y = box.item.isPort && !box.item.sources.length ? floor - box.height : top;
    }
    Object.assign(rank, { top, bottom: floor + (rank.hasLabel ? LABEL_HEIGHT : 0) });
    top = rank.bottom + (rank.hasBend ? BEND_HEIGHT : rank.hasLabel ? 7 : 14);
  }
  return top;
}

function traceLink(link, boxes, height) {
  const [source, target] = [boxes[link.source], boxes[link.target]];
  const spans = link.stops.map(({ x, rank }) => ({ x, top: rank?.top, bottom: rank?.bottom }));
  Object.assign(
    spans[0],
    source.item ? { top: source.y + source.height } : { top: 0, bottom: HEADER_HEIGHT - 6 },
  );
  Object.assign(
    spans.at(-1),
    target.item
      ? { top: target.rank.top - 5, bottom: target.y }
      : { top: height - 2, bottom: height },
  );
  Object.assign(link, { start: spans[0], path: pathThrough(spans) });
}

function layOutGroup(group) {
  const edges = group.edges ?? [];
  const entries = makePorts(edges.filter((edge) => !edge.from));
  const exits = makePorts(edges.filter((edge) => !edge.to));
  const layout = (group.layout = { entries, exits });
  const portBoxes = (ports) => [...ports.values()].map((port) => ({ port, width: 0, height: 0 }));
  const cardWidth = cardWidthIn(group);
  layout.boxes = group.children.map((item) => {
    const { width, height } = sizeOf(item, cardWidth);
    return { item, width, height };
  });
  const boxes = [...portBoxes(entries), ...layout.boxes, ...portBoxes(exits)];
  const links = (layout.links = makeLinks(group, boxes));
  const graph = runDagre(boxes, affordablePairs(boxes, links));

  const inner = Math.max(0, graph.graph().width);
  layout.width = Math.max(inner, GROUP_CARD.width) + 2 * PADDING;
  const left = (layout.width - inner) / 2;
  boxes.forEach((box, i) => {
    const { x, y } = graph.node(`n${i}`);
    Object.assign(box, { x: left + x - box.width / 2, centre: y });
    if (box.port) box.port.x = box.x;
  });

  const ranks = findRanks(layout.boxes);
  for (const link of links) {
    const points = graph.edge(`n${link.source}`, `n${link.target}`)?.points.slice(1, -1);
    link.isLoose = !points;
    link.stops = stopsOf(link, boxes, ranks, points?.map(({ x, y }) => ({ x: left + x, y })) ?? []);
  }
  const entersAskew = links.some(({ from, stops }) =>
    !from && Math.abs(stops[0].x - stops[1].x) > 0.5
  );
  layout.height =
    stackRanks(ranks, links, group.kind === "root" ? 0 : HEADER_HEIGHT + (entersAskew ? 18 : 4)) +
    4;
  for (const link of links) traceLink(link, boxes, layout.height);
}

// Gives each visible item its `box` in the whole drawing, and returns those items in order.
function layOut(root) {
  const items = walk(root, (item) => item.isOpen);
  const open = items.filter((item) => item.isOpen);
  for (const group of open.toReversed()) if (!group.layout) layOutGroup(group);
  root.box = { x: 0, y: 0, width: root.layout.width, height: root.layout.height };
  for (const { box: outer, layout } of open) {
    for (const { item, x, y, width, height } of layout.boxes) {
      item.box = { x: outer.x + x, y: outer.y + y, width, height };
    }
  }
  return items.slice(1);
}

function setOpen(item, isOpen) {
  if (!item.children || Boolean(item.isOpen) === isOpen) return false;
  item.isOpen = isOpen;
  for (const ancestor of ancestorsOf(item)) ancestor.layout = null;
  return true;
}
