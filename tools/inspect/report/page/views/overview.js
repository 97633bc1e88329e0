// The model at a glance: its totals, what blocks it, its signature and its operators.
"use strict";

const REASON_NAMES = {
  attention: "Not fused as attention",
  concat: "A piece of a concat",
  control: "At a branch, loop or call",
  epilogue: "End of a product's epilogue",
  layout: "Moves the last axis",
  limit: "The kernel would be too large",
  operand: "An operand of a product",
  output: "An output of the model",
  reduction: "A reduction in another order",
  region: "Read inside a branch or loop",
  repeated: "Elements are read many times",
  serial: "A serial operator",
  shared: "Read by several steps",
  taken: "The reader joined another kernel",
};

function overviewTiles() {
  const about = model.is_estimate ? "≈ " : "";
  const tile = (label, figure, detail) =>
    html(
      "div",
      { class: "tile" },
      muted(label),
      html("b", {}, figure),
      html("span", { class: "muted", title: detail }, detail),
    );
  const launches = steps.filter((step) => step.kernel).length;
  return html(
    "div",
    { class: "tiles" },
    profile &&
      tile("One run", formatTime(profile.time), `on ${counted(profile.threads, "thread")}`),
    tile("Parameters", formatCount(model.parameters), formatBytes(model.parameter_bytes)),
    model.target && tile(
      "FLOPs",
      about + formatCount(model.flops),
      profile
        ? `${formatRate(sum(steps, (step) => step.flops) / profile.time)} GFLOP/s`
        : "in one run",
    ),
    model.target && tile("Planned memory", about + formatBytes(model.arena_bytes), "for one run"),
    model.target &&
      tile("Kernels", formatInteger(launches), `${formatInteger(kernels.length)} distinct`),
    tile("Nodes", formatInteger(nodes.length), counted(model.operators.length, "operator")),
  );
}

function overviewBlockers() {
  const entry = (
    { node, message },
  ) => [node && linkTo(node), message.split("\n").map((line) => html("p", {}, line))];
  return model.blockers.length > 0 &&
    html(
      "div",
      { class: "alert" },
      html("h3", {}, "This model cannot be compiled"),
      shortList(model.blockers, entry, 4),
    );
}

function overviewSignature() {
  const ports = new Map(
    values.filter((value) => value.role === "input" || value.is_output).map((
      value,
    ) => [value.name, value]),
  );
  const port = (
    { name, value },
  ) => (ports.has(name) ? linkTo(ports.get(name), value) : [name, " ", muted(value)]);
  const sizes = model.sizes.map(({ name, size }) => `${name} = ${size}`);
  return [
    section("Inputs", shortList(model.inputs, port, 4)),
    section("Outputs", shortList(model.outputs, port, 4)),
    section(
      "Counted at",
      sizes.length > 0 && html("p", {}, sizes.slice(0, 20).join(", "), sizes.length > 20 && ", …"),
      model.size_error && html("p", { class: "warning" }, model.size_error),
    ),
    section(
      "FLOPs at any size",
      model.sizes.length > 0 && model.flops_formula && html("p", {}, mono(model.flops_formula)),
    ),
    section("File", facts(...model.metadata.slice(0, 20).map(({ name, value }) => [name, value]))),
  ];
}

function overviewOperators() {
  const times = new Map();
  for (const node of nodes) times.set(node.op, (times.get(node.op) ?? 0) + node.time);
  const shareOf = (
    { op, flops },
  ) => (profile ? (times.get(op) ?? 0) / totalCost : flops / (model.flops || 1));
  const row = (operator) =>
    html(
      "div",
      { class: "operator" },
      html(
        "button",
        { class: "link", onclick: () => searchFor(operator.op) },
        dot(nodeFamily(operator.op)),
        operator.op,
        " ",
        muted(`× ${formatInteger(operator.count)}`),
      ),
      model.target && bar(shareOf(operator), formatShare(shareOf(operator)), profile ? "hot" : ""),
    );
  const operators = model.operators.toSorted((a, b) => shareOf(b) - shareOf(a));
  return section(
    model.target ? `Operators, by ${profile ? "time" : "FLOPs"}` : "Operators",
    shortList(operators, row, 6),
  );
}

function overviewRefusals() {
  const stops = steps.flatMap((step) =>
    distinct(step.refusals.map(({ reason }) => reason)).map((reason) => ({ reason, step }))
  );
  const reasons = [...Map.groupBy(stops, ({ reason }) => reason)].sort((a, b) =>
    b[1].length - a[1].length
  );
  const row = ([reason, alike]) =>
    html(
      "button",
      { class: "link", onclick: () => searchFor(`stop:${reason}`) },
      REASON_NAMES[reason] ?? reason,
      " ",
      muted(`× ${formatInteger(alike.length)}`),
    );
  return section("Where fusion stopped", shortList(reasons, row, 4));
}

function startOverview(panel) {
  const columns = [overviewSignature(), [overviewOperators(), overviewRefusals()]];
  fill(
    panel,
    html(
      "div",
      { class: "page", tabindex: 0 },
      overviewBlockers(),
      overviewTiles(),
      html("div", { class: "columns" }, columns.map((column) => html("div", {}, column))),
    ),
  );
}
