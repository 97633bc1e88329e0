// Reads the embedded documents, and turns their ids into references.
"use strict";

const embedded = (id) => JSON.parse(byId(id).textContent);
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
const largest = (items, measure) => items.reduce((most, item) => Math.max(most, measure(item)), 0);
const clamp = (number, low, high) => Math.max(low, Math.min(high, number));
const distinct = (items) => [...new Set(items)];

const model = embedded("model-data"); // the document of docs/inspect.md
const profile = embedded("profile-data"); // null without --profile
const { nodes, values } = model.source;
const { steps, kernels, buffers } = model;

function link(entries, is, targets) {
  for (const entry of entries) entry.is = is;
  for (const [member, list] of Object.entries(targets)) {
    const resolve = (id) => list[id] ?? null;
    for (const entry of entries) {
      const ids = entry[member];
      entry[member] = Array.isArray(ids) ? ids.map(resolve).filter(Boolean) : resolve(ids);
    }
  }
}

link(nodes, "node", { parent: nodes, inputs: values, outputs: values, yields: values, steps });
link(values, "value", { producer: nodes, readers: nodes });
link(steps, "step", { node: nodes, nodes, kernel: kernels, parent: steps, predecessors: steps });
link(steps, "step", { successors: steps, reads: buffers, writes: buffers });
link(kernels, "kernel", { steps });
link(buffers, "buffer", { writers: steps, readers: steps });
link(model.blockers, "blocker", { node: nodes });
link(steps.flatMap((step) => step.refusals), "refusal", { node: nodes });

// A family is only a colour. A compiled file has no groups, so there a step takes its node's.
const NODE_FAMILIES = [
  ["control", /^(if|loop|scan|sequencemap)$/i],
  ["attention", /attention/i],
  ["product", /conv|matmul|gemm|einsum|lstm|gru|rnn|fullyconnected|dot$/i],
  ["reduction", /norm|softmax|reduce|pool|arg(max|min)|^lrn$/i],
];
const STEP_FAMILIES = { anchor: "product", attention: "attention", row: "reduction" };
const nodeFamily = (op) => NODE_FAMILIES.find(([, pattern]) => pattern.test(op))?.[0] ?? "map";
const isControl = (step) => step.kind === "if" || step.kind === "loop";

// From here on a step's `flops`, `bytes` and `time` are those of one whole run of the model.
for (const step of steps) {
  step.name ??= "";
  step.schedule = step.kernel?.schedule ?? step.kind;
  step.family = isControl(step)
    ? "control"
    : STEP_FAMILIES[step.group] ?? nodeFamily(step.group ? "" : step.node?.op ?? "");
  step.flops *= step.calls;
  step.bytes *= step.calls;
  step.time = 0;
  if (profile && !isControl(step)) step.calls = step.flops = step.bytes = 0;
}
for (const { step, ...measured } of profile?.steps ?? []) Object.assign(steps[step], measured);

// What the page ranks steps by.
const costOf = (step) => (profile ? step.time : step.flops);
const totalCost = sum(steps, costOf) || 1;

// The least time in which the host could do a step's arithmetic and move its bytes, over the time
// that it took. Bytes count as cached, unless there are too many of them in one call, or they are
// the first use of weights of which the whole model has too many.
function limitOf(step, { peak, cache, memory, cache_bytes: room }) {
  const weights = model.weight_bytes > room
    ? sum(step.reads, ({ kind, bytes }) => (kind === "constant" ? bytes : 0))
    : 0;
  const uncached = step.bytes / step.calls > room ? step.bytes : Math.min(weights, step.bytes);
  const [arithmetic, inCache, inMemory] = [
    step.flops / peak,
    (step.bytes - uncached) / cache,
    uncached / memory,
  ];
  const bound = arithmetic >= inCache + inMemory
    ? "arithmetic"
    : inCache > inMemory
    ? "cache"
    : "memory";
  return { bound, share: Math.max(arithmetic, inCache + inMemory) / step.time };
}
for (const step of steps) {
  step.limit = profile?.limits && step.kernel && step.time > 0
    ? limitOf(step, profile.limits)
    : null;
}

// A step's time is charged to the node that it is named after, so that blocks add up.
// A node's costliest step comes first.
for (const node of nodes) {
  node.time = 0;
  node.steps.sort((a, b) => costOf(b) - costOf(a));
}
for (const step of steps) if (step.node) step.node.time += step.time;
