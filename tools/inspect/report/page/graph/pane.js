// The graph's pane: which graph it shows, what is expanded, and how it follows the selection.
"use strict";

function startGraphPane() {
  const MOST_EXPANDED = 3000; // items that one click may draw
  const OPEN_AT_FIRST = 40;
  const frame = byId("graph");
  const trees = new Map();
  let choice, root, items, current;
  const camera = makeCamera(frame, byId("scene"), () => root.box);

  // Outermost first, opens branches and loops, and scopes of a few parts, while the graph stays
  // small.
  function openSmallGroups(tree) {
    let room = OPEN_AT_FIRST - tree.children.length;
    for (const item of walk(tree).sort((a, b) => a.depth - b.depth)) {
      if (!item.children || !ancestorsOf(item).every((outer) => outer.isOpen)) continue;
      const added = sum(item.children, (child) => (child.isOpen ? child.children.length : 1));
      const isWanted = item.kind === "scope"
        ? (added <= 3 && item.depth === 1) || 2 * item.size > tree.size
        : item.is !== "group" && added <= 12;
      if (isWanted && added <= room && setOpen(item, true)) room -= added;
    }
  }

  function chosenTree() {
    const showsFolded = byId("show-folded").checked;
    const key = choice === "plan" ? choice : showsFolded;
    if (!trees.has(key)) {
      const vertices = choice === "plan" ? planVertices() : sourceVertices(showsFolded);
      const tree = buildTree(vertices, choice === "plan" ? "step" : "node");
      tree.vertexOf = new Map(vertices.map((vertex) => [vertex.thing, vertex]));
      openSmallGroups(tree);
      trees.set(key, tree);
    }
    return trees.get(key);
  }

  function showLegend(hottest) {
    const heat = html(
      "span",
      {},
      "0",
      html("i", { class: "heat-scale" }),
      `${formatShare(hottest / totalCost)} of the time`,
    );
    fill(
      byId("graph-legend"),
      choice === "plan"
        ? [legendEntry("line critical", "Critical path"), legendEntry("line", "Waits for")]
        : steps.length > 0 &&
          [
            legendEntry("line fused", "Fused"),
            legendEntry("line", "Not fused"),
            legendEntry("ghost", "No kernel"),
          ],
      model.blockers.length > 0 && legendEntry("ghost blocked", "Blocks compiling"),
      html("span", { class: "spacer" }),
      hottest > 0 && heat,
    );
  }

  function draw() {
    items = layOut(root);
    const { layers, hottest } = drawTree(root, items);
    fill(byId("scene"), layers);
    showLegend(hottest);
    highlight();
  }

  function vertexFor(thing) {
    if (thing?.is === "group") return ancestorsOf(thing).includes(root) ? thing : null;
    const stand = [
      thing,
      thing?.producer,
      thing?.node,
      ...(thing?.nodes ?? []),
      ...stepsOf(thing),
      thing?.writers?.[0]?.node,
    ];
    return stand.map((other) => root.vertexOf.get(other)).find(Boolean) ?? null;
  }

  // The item that shows a vertex: itself, or the outermost closed group around it.
  const shownAs = (vertex) => ancestorsOf(vertex).findLast((outer) => !outer.isOpen) ?? vertex;

  function highlight() {
    if (!current || current.thing !== selection.thing || !ancestorsOf(current).includes(root)) {
      current = vertexFor(selection.thing);
    }
    const chosen = current && shownAs(current);
    const fellows = selection.thing?.is === "group"
      ? []
      : [...selection.steps].flatMap((step) => [step, ...step.nodes]);
    const related = new Set(
      fellows.map((thing) => root.vertexOf.get(thing)).filter(Boolean).map(shownAs),
    );
    for (const item of items) {
      item.element.setAttribute("aria-selected", item === chosen);
      item.element.classList.toggle("related", related.has(item));
      item.frame?.classList.toggle("selected", item === chosen);
    }
    for (const link of [root, ...items].flatMap((item) => (item.isOpen ? item.layout.links : []))) {
      const touches = ({ origin, target, from, to }) => [origin, target, from, to].includes(chosen);
      link.element.classList.toggle("near", Boolean(chosen) && link.edges.some(touches));
    }
    if (chosen) frame.setAttribute("aria-activedescendant", chosen.element.id);
    else frame.removeAttribute("aria-activedescendant");
  }

  function reveal() {
    current = vertexFor(selection.thing);
    if (!current) return highlight();
    if (ancestorsOf(current).filter((outer) => setOpen(outer, true)).length) draw();
    else highlight();
    camera.reveal(current.box, current.isOpen ? 0.5 : 0.9);
  }

  function showChosenTree() {
    root = chosenTree();
    byId("folded-choice").hidden = choice === "plan" || !nodes.some(isFoldedAway);
    byId("expand-all").disabled = root.size > MOST_EXPANDED;
    draw();
    camera.start(items[0]?.box);
    reveal();
  }

  function toggle(item, isOpen = !item.isOpen) {
    const before = item.box;
    if (!setOpen(item, isOpen)) return false;
    draw();
    camera.follow(before, item.box);
    return true;
  }

  function setAllOpen(isOpen) {
    for (const item of walk(root).slice(1)) setOpen(item, isOpen || item.kind === "region");
    draw();
    camera.start(items[0]?.box);
  }

  function choose(item) {
    current = item;
    select(item?.thing ?? null, "graph");
  }

  function moveTo(item) {
    if (!item || item === root) return;
    choose(item);
    camera.reveal(item.box, 0.5);
  }

  const itemAt = (event) => items.find((item) => item.element === event.target.closest(".item"));
  const focused = () => current && shownAs(current);
  const stepBy = (offset) => () =>
    moveTo(items[clamp(items.indexOf(focused()) + offset, 0, items.length - 1)]);
  const withFocused = (action) => () => void (focused() ? action(focused()) : moveTo(items[0]));

  const zooms = addGestures(frame, {
    ...camera,
    tap(event) {
      const item = itemAt(event);
      choose(item);
      if (item) toggle(item);
    },
  });
  onKeys(frame, {
    ArrowDown: stepBy(1),
    ArrowUp: stepBy(-1),
    Home: () => moveTo(items[0]),
    End: () => moveTo(items.at(-1)),
    ArrowRight: withFocused((item) => toggle(item, true) || moveTo(item.children?.[0])),
    ArrowLeft: withFocused((item) => toggle(item, false) || moveTo(item.parent)),
    Enter: withFocused((item) => toggle(item)),
    " ": withFocused((item) => toggle(item)),
  });
  byId("zoom-in").onclick = zooms["+"];
  byId("zoom-out").onclick = zooms["-"];
  byId("zoom-fit").onclick = camera.fit;
  byId("expand-all").onclick = () => setAllOpen(true);
  byId("collapse-all").onclick = () => setAllOpen(false);
  byId("show-folded").onchange = showChosenTree;

  const choices = [
    nodes.length + values.length > 0 && ["source", "Source"],
    steps.length > 0 && ["plan", "Plan"],
  ].filter(Boolean);
  const press = segments(
    byId("graph-choice"),
    choices.length ? choices : [["source", "Source"]],
    (key) => {
      choice = key;
      showChosenTree();
    },
  );
  press(choices[0]?.[0] ?? "source");

  onSelection((origin) => {
    if (origin === "graph") return highlight();
    if (selection.thing?.is !== "node" || vertexFor(selection.thing)) return reveal();
    byId("show-folded").checked ||= [selection.thing, ...ancestorsOf(selection.thing)].some(
      isFoldedAway,
    );
    press("source");
  });

  let width = frame.clientWidth;
  new ResizeObserver(() => {
    if (width) camera.pan((frame.clientWidth - width) / 2, 0);
    else camera.start(items[0]?.box); // a notebook may load the page before it shows it
    width = frame.clientWidth;
  }).observe(frame.parentElement);
}
