// Describes the source graph and the plan in one form, which the rest of graph/ draws.
//
// A vertex follows its `sources`. Its `holder` is the branch or loop whose `region` it lies in, and
// a holder's `results` are the vertices inside it that give its values.
"use strict";

const MOST_PINNED_PORTS = 8;

const isFoldedAway = (node) =>
  node.fate === "size" || node.fate === "constant" || node.op === "Constant";

function makeVertex(thing, fields) {
  return {
    thing,
    name: thing.name,
    sources: [],
    results: [],
    holder: null,
    region: null,
    time: 0,
    ...fields,
  };
}

const portVertex = (value, title, fields) =>
  makeVertex(value, { isPort: true, title, type: value.type, ...fields });

// The ports that stand at the top or bottom. Where there are many, those that differ only in a
// number, as a decoder's cache does, fold with their layers.
function pinnedPorts(ports) {
  if (ports.length <= MOST_PINNED_PORTS) return ports;
  const alike = [...Map.groupBy(ports, ({ name }) => name.replace(/\d+/g, "")).values()];
  return alike.filter(({ length }) => length === 1).flat().slice(0, MOST_PINNED_PORTS);
}

function sourceVertices(showsFolded) {
  const list = [];
  const vertexOf = new Map(); // by node, and by each value that it makes
  const add = (vertex, ...keys) => {
    list.push(vertex);
    for (const key of keys) vertexOf.set(key, vertex);
    return vertex;
  };
  const addInput = (value) => add(portVertex(value, "input"), value);
  const addOutput = (value) =>
    add(portVertex(value, "output", { sources: [vertexOf.get(value)].filter(Boolean) }));

  const inputs = values.filter((value) => value.role === "input");
  const outputs = new Set(values.filter((value) => value.is_output));
  const lastOutputs = new Set(pinnedPorts([...outputs]));
  pinnedPorts(inputs).forEach(addInput);

  const addSource = (value, reader) => {
    if (value.role === "input") return addInput(value);
    if (value.role !== "argument") return null;
    while (reader && reader.parent !== value.producer) reader = reader.parent;
    const place = { holder: vertexOf.get(value.producer), region: reader?.region };
    return reader && add(portVertex(value, "argument", place), value);
  };

  for (const node of nodes) {
    const holder = node.parent && vertexOf.get(node.parent);
    if (holder === undefined || (!showsFolded && isFoldedAway(node))) continue;
    const sources = node.inputs.map((value) => vertexOf.get(value) ?? addSource(value, node));
    const vertex = makeVertex(node, {
      title: node.op,
      type: node.outputs.length === 1 ? node.outputs[0].type : null,
      family: nodeFamily(node.op),
      time: node.time,
      sources: distinct(sources.filter(Boolean)),
      holder,
      region: node.region,
    });
    add(vertex, node, ...node.outputs);
    for (const value of node.outputs) {
      if (!lastOutputs.has(value) && outputs.delete(value)) addOutput(value);
    }
  }
  for (const value of inputs) if (!vertexOf.has(value)) addInput(value);
  for (const value of outputs) addOutput(value);
  for (const vertex of list) {
    const given = vertex.thing.yields?.map((value) => vertexOf.get(value));
    if (given) vertex.results = given.filter((result) => result?.holder === vertex);
  }
  return list;
}

// Every step, with those of a branch or loop right after it.
function stepsInOrder() {
  const inside = Map.groupBy(steps, (step) => step.parent);
  const ordered = [];
  const push = (stack, parent) =>
    inside.get(parent)?.toReversed().forEach((step) => stack.push(step));
  const stack = [];
  push(stack, null);
  while (stack.length) {
    ordered.push(stack.pop());
    push(stack, ordered.at(-1));
  }
  return ordered;
}

function planVertices() {
  const vertexOf = new Map();
  const regions = new Map(); // by holder and name: the last steps of its previous and current plans
  for (const step of stepsInOrder()) {
    const key = `${step.parent?.id} ${step.region}`;
    let region = regions.get(key);
    if (region?.plan !== step.plan) {
      regions.set(key, region = { plan: step.plan, before: region?.last ?? [], last: [] });
    }

    const waitsFor = step.predecessors.map((other) => vertexOf.get(other)).filter(Boolean);
    const vertex = makeVertex(step, {
      title: step.schedule,
      type: step.type,
      family: step.family,
      time: step.time,
      sources: waitsFor.length ? waitsFor : region.before.slice(-MOST_PINNED_PORTS),
      holder: vertexOf.get(step.parent) ?? null,
      region: step.region,
    });
    vertexOf.set(step, vertex);
    if (!step.successors.length) region.last.push(vertex);
  }
  return [...vertexOf.values()];
}
