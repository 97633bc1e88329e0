// Says what is known about the selection, with links to everything that it touches.
"use strict";

const FATES = {
  merged: "It was merged into another node",
  inlined: "Its body took its place",
  removed: "It was removed",
  constant: "It is computed once, when the model is compiled",
  size: "It is arithmetic on sizes, which needs no kernel",
  unused: "No output depends on it",
  unknown: "The compiler did not reach it",
};

const limitText = ({ limit }) => `${formatShare(limit.share)} of the ${limit.bound} limit`;
const timeText = (time) =>
  time > 0 && [formatTime(time), " ", muted(`${formatShare(time / totalCost)} of all`)];
const links = (things) => shortList(things, (thing) => linkTo(thing));

function refusalList(inSteps) {
  const refusals = inSteps.flatMap((step) => step.refusals);
  return section(
    "Why fusion stopped",
    shortList(
      refusals,
      ({ message, node }) =>
        html("div", { class: "refusal" }, html("p", {}, message), node && linkTo(node)),
      3,
    ),
  );
}

function codeButtons(inSteps) {
  const open = (stage) => () => {
    showView("Code");
    showCodeStage(stage);
  };
  return inSteps.some((step) => step.kernel) &&
    codeStages.map((stage) =>
      html("button", { onclick: open(stage) }, STAGE_NAMES[stage] ?? stage)
    );
}

function stepFacts(step) {
  const about = step.is_estimate && !profile ? "≈ " : "";
  return facts(
    ["Time", timeText(step.time)],
    step.limit &&
      [
        "Speed",
        `${formatRate(step.flops / step.time)} GFLOP/s, ${formatRate(step.bytes / step.time)} GB/s`,
      ],
    step.limit &&
      ["Roofline", [
        limitText(step),
        step.schedule === "winograd" && muted(", by a plain convolution's FLOPs"),
      ]],
    ["Computes", step.ops && mono(step.ops)],
    ["Result", step.type],
    step.bytes > 0 &&
      ["Work", `${about}${formatCount(step.flops)} FLOPs on ${formatBytes(step.bytes)}`],
    step.calls !== 1 && ["Calls", about + formatInteger(step.calls)],
    step.kernel &&
      ["Tiles", [formatInteger(step.tiles), step.is_critical && muted(", on the critical path")]],
    step.parent && ["Inside", linkTo(step.parent, step.region)],
  );
}

const stepLink = (step) => linkTo(step, step.schedule, `Step ${step.id}`);

// A value leads to the node that makes it, if there is one.
const inputLink = (value) =>
  linkTo(value.role === "computed" && value.producer ? value.producer : value, value.type ?? "");

function describeNode(node) {
  const readers = distinct(node.outputs.flatMap((value) => value.readers));
  const fate = FATES[node.fate] &&
    `${FATES[node.fate]}${
      !node.stage ? "" : node.stage === "imported" ? " on import" : ` by the pass “${node.stage}”`
    }.`;
  const blockers = model.blockers.filter((blocker) => blocker.node === node);
  const [main] = node.steps;
  return [
    [
      section(
        "What blocks it",
        blockers.flatMap(({ message }) =>
          message.split("\n").map((line) => html("p", { class: "warning" }, line))
        ),
      ),
      section(
        "Compiled into",
        fate && html("p", {}, fate),
        main && [stepLink(main), stepFacts(main)],
      ),
      section("And into", shortList(node.steps.slice(1), stepLink)),
      section(
        "Node",
        facts(
          node.parent && ["Inside", linkTo(node.parent, node.region)],
          ["Domain", node.domain],
          node.parameters > 0 && ["Parameters", formatInteger(node.parameters)],
          node.flops > 0 && ["FLOPs", formatInteger(node.flops)],
          ...node.attributes.map(({ name, value }) => [name, mono(value)]),
        ),
      ),
    ],
    [
      refusalList(node.steps),
      main && section("Fused with", links(main.nodes.filter((other) => other !== node))),
      section("Inputs", shortList(node.inputs, inputLink)),
      section("Outputs", links(node.outputs)),
      section("Read by", links(readers)),
    ],
  ];
}

function describeStep(step) {
  const bufferLink = (buffer) =>
    linkTo(
      buffer,
      `${buffer.kind}, ${formatBytes(buffer.bytes)}`,
      buffer.name ?? buffer.type ?? "buffer",
    );
  return [
    [
      section("Step", stepFacts(step)),
      section("Reads", shortList(step.reads, bufferLink)),
      section("Writes", shortList(step.writes, bufferLink)),
    ],
    [
      refusalList([step]),
      section("Source nodes", links(step.nodes)),
      section("Waits for", links(step.predecessors)),
      section("Same code", links(step.kernel?.steps.filter((other) => other !== step) ?? [])),
    ],
  ];
}

function describeValue(value) {
  const role = value.is_output ? `${value.role}, and an output of the model` : value.role;
  return [
    [section(
      "Tensor",
      facts(
        ["Type", value.type],
        ["Role", role],
        value.parameters > 0 && ["Parameters", formatInteger(value.parameters)],
      ),
    )],
    [
      section("Made by", value.producer && links([value.producer])),
      section("Read by", links(value.readers)),
    ],
  ];
}

function describeBuffer(buffer) {
  const offset = buffer.kind === "arena" && ["Offset", formatInteger(buffer.offset)];
  return [
    [section(
      "Buffer",
      facts(
        ["Type", buffer.type],
        ["Kind", buffer.kind],
        ["Size", formatBytes(buffer.bytes)],
        offset,
      ),
    )],
    [section("Written by", links(buffer.writers)), section("Read by", links(buffer.readers))],
  ];
}

function costliest(inSteps, count) {
  const ranked = inSteps.filter((step) => costOf(step) > 0).sort((a, b) => costOf(b) - costOf(a));
  const row = (step) =>
    html(
      "div",
      { class: "operator" },
      linkTo(step),
      bar(
        costOf(step) / costOf(ranked[0]),
        formatShare(costOf(step) / totalCost),
        profile ? "hot" : "",
      ),
    );
  return section(
    profile ? "Slowest steps" : "Steps with the most FLOPs",
    shortList(ranked, row, count),
  );
}

function describeGroup(group) {
  const things = leavesOf(group).filter((leaf) => !leaf.isPort).map((leaf) => leaf.thing);
  const total = (member) => sum(things, (thing) => thing[member] ?? 0);
  const inSteps = [...selection.steps];
  const operators = contentsOf(group).map((
    alike,
  ) => [dot(alike[0].family), alike[0].title, " ", muted(`× ${formatInteger(alike.length)}`)]);
  return [
    [
      section(
        "In all",
        facts(
          ["Time", timeText(group.time)],
          ["Copies", group.copies],
          inSteps.length > 0 && ["Steps", formatInteger(inSteps.length)],
          total("parameters") > 0 && ["Parameters", formatCount(total("parameters"))],
          ["FLOPs", formatCount(total("flops"))],
        ),
      ),
      section("Holds", shortList(operators, (operator) => operator, 5)),
    ],
    [costliest(inSteps, 7)],
  ];
}

function showDetails() {
  const { thing } = selection;
  const pane = byId("details");
  const hadFocus = pane.contains(document.activeElement);
  if (thing) {
    const describe = {
      node: describeNode,
      step: describeStep,
      value: describeValue,
      buffer: describeBuffer,
      group: describeGroup,
    }[thing.is];
    const name = thing.name ?? thing.kind;
    fill(
      pane,
      html(
        "div",
        { class: "heading" },
        html("h2", { title: name }, name),
        html("span", { class: "badge" }, kindOf(thing)),
        html("span", { class: "spacer" }),
        thing.is !== "group" && codeButtons([...selection.steps]),
      ),
      html("div", { class: "columns" }, describe(thing).map((column) => html("div", {}, column))),
    );
    fill(byId("announcer"), `${name}, ${kindOf(thing)}`);
  } else {
    const hint = steps.length
      ? "Select a node to see which kernel it became, and why fusion stopped there."
      : "Select a node to see its inputs and attributes.";
    fill(pane, html("div", { class: "start" }, costliest(steps, 6), note(hint)));
  }
  pane.scrollTop = 0;
  if (hadFocus) pane.focus();
}
