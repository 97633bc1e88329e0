// Turns a laid-out tree into SVG.
"use strict";

// One line of a card: text on the left, which gives way to a short tag on the right.
function textRow(y, left, right, font, text, tag, keepsEnd) {
  const room = right - left - (tag ? textWidth(tag, "small") + 8 : 0);
  return [
    svg("text", { x: left, y, class: font }, fitted(text, font, room, keepsEnd)),
    tag && svg("text", { x: right, y, class: "small tag" }, tag),
  ].filter(Boolean);
}

// The operators that a group holds, with products first and then the commonest.
function contentsOf(group) {
  const leaves = leavesOf(group).filter((leaf) => !leaf.isPort && leaf !== group);
  const weight = (alike) =>
    alike.length * (alike[0].family === "map" ? 1 : alike[0].family === "reduction" ? 3 : 20);
  return [...Map.groupBy(leaves, (leaf) => leaf.title).values()].sort((a, b) =>
    weight(b) - weight(a)
  );
}

function stepTag({ thing }) {
  if (thing.is === "step") return `#${thing.id}`;
  if (thing.fate === "blocked") return "blocked";
  if (!thing.steps.length) {
    return ["unknown", "imported", "computed"].includes(thing.fate) ? "" : thing.fate;
  }
  return `#${thing.steps[0].id}${thing.steps.length > 1 ? ` +${thing.steps.length - 1}` : ""}`;
}

const timeTag = (item) => (item.time >= totalCost / 2000 ? formatShare(item.time / totalCost) : "");

function drawPort(item, { width, height }) {
  return [
    svg("rect", { class: "face", width, height, rx: height / 2 }),
    svg(
      "text",
      { x: width / 2, y: 17, class: "title" },
      fitted(item.name, "title", width - 20, true),
    ),
  ];
}

function drawCard(item, { width, height }) {
  return [
    svg("rect", { class: "face", width, height, rx: 7 }),
    svg("circle", { class: `mark ${item.family}`, cx: 14, cy: 14.5, r: 3.5 }),
    textRow(18.5, 24, width - 10, "title", item.title, timeTag(item)),
    textRow(34.5, 10, width - 10, "small", shortName(item), stepTag(item), true),
  ];
}

function drawGroup(item, { width, height }) {
  const title = item.copies
    ? `${item.name}  ×${formatInteger(item.copies)}`
    : (item.title ?? item.name);
  const y = item.isOpen ? 19.5 : 22;
  const chevron = svg("path", {
    class: "chevron",
    d: item.isOpen ? `M10 ${y - 6}l4 4 4-4` : `M12 ${y - 8}l4 4-4 4`,
  });
  const face = svg("rect", { class: "face", width, height, rx: 9 });
  if (item.isOpen) {
    const name = item.title ? `${title}  ${item.name}` : title;
    const header = svg("rect", { class: "header", width, height: HEADER_HEIGHT, rx: 9 });
    return {
      face,
      label: [header, chevron, textRow(y, 25, width - 12, "title", name, timeTag(item))],
    };
  }
  item.summary ??= item.title
    ? item.name
    : contentsOf(item).slice(0, 4).map(([first]) => first.title).join(", ");
  const sheet = (inset) =>
    svg("rect", {
      class: "sheet",
      x: inset * 1.5,
      y: inset,
      width: width - 3 * inset,
      height,
      rx: 9,
    });
  const size = counted(item.size - (item.title ? 1 : 0), item.noun);
  return {
    label: [
      item.copies ? [sheet(6), sheet(3)] : null,
      face,
      chevron,
      textRow(y, 25, width - 12, "title", title, timeTag(item)),
      textRow(y + 18, 12, width - 12, "small", item.summary, size, Boolean(item.title)),
    ],
  };
}

const isCritical = ({ origin, target }) => origin.thing.is_critical && target.thing.is_critical;

// Returns the lines of a group, and the types that are written beside them.
function drawLinks(group) {
  const { links } = group.layout;
  const lines = links.map((link) => {
    const ends = link.to && !link.entry && !link.isFused;
    const classes = {
      edge: true,
      ends,
      fused: link.isFused,
      critical: link.edges.some(isCritical),
      loose: link.isLoose,
    };
    link.element = svg("path", { class: classList(classes), d: link.path });
    return link.element;
  });
  const types = links.filter((link) => link.type).map(({ start, from, type }) =>
    svg(
      "text",
      { x: start.x + 7, y: start.top + (from.copies ? 19 : 14), class: "type" },
      fitted(type, "small", 170),
    )
  );
  const { x, y } = group.box;
  return [lines, types].map((elements) =>
    svg("g", { transform: `translate(${x} ${y})` }, elements)
  );
}

const classList = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

// A node is as warm as its slowest step, so that a fused chain has one colour.
function warmthOf(item) {
  if (item.isOpen || item.isPort) return 0;
  return item.children ? item.time : largest(stepsOf(item.thing), (step) => step.time);
}

// Sets each item's `element`. Returns the layers from back to front, and the time of the hottest.
function drawTree(root, items) {
  const hottest = largest(items, warmthOf);
  const frames = [];
  const cards = items.map((item) => {
    const { box, thing } = item;
    const transform = `translate(${box.x} ${box.y})`;
    const { face, label } = item.children
      ? drawGroup(item, box)
      : { label: (item.isPort ? drawPort : drawCard)(item, box) };
    item.frame = face &&
      svg("g", {
        class: `frame ${item.kind ?? "control"} ${item.depth % 2 ? "odd" : "even"}`,
        transform,
      }, face);
    if (face) frames.push(item.frame);
    item.isBlocked ??= model.blockers.length > 0 &&
      leavesOf(item).some((leaf) => leaf.thing.fate === "blocked");
    item.element = svg("g", {
      id: `item-${item.key}`,
      class: classList({
        item: true,
        port: item.isPort,
        group: item.children,
        blocked: item.isBlocked,
        gone: thing.is === "node" && !item.children && !thing.steps.length && model.target,
      }),
      transform,
      style: hottest ? `--heat: ${Math.sqrt(warmthOf(item) / hottest).toFixed(2)}` : null,
      role: "treeitem",
      "aria-level": item.depth,
      "aria-label": `${item.title ?? item.kind} ${item.name}`,
      "aria-expanded": item.children ? Boolean(item.isOpen) : null,
    }, label);
    return item.element;
  });
  const links = [root, ...items].filter((item) => item.isOpen).map(drawLinks);
  const backdrop = svg(
    "g",
    { "aria-hidden": true },
    frames,
    links.map(([lines]) => lines),
    links.map(([, types]) => types),
  );
  return { layers: [backdrop, cards], hottest };
}
