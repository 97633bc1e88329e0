// When each step runs and each buffer holds a value: in a profiled run's nanoseconds, or without a
// profile, by the steps' order.
"use strict";

function stepIntervals() {
  const intervals = new Map();
  const widen = (step, start, end) => {
    const known = intervals.get(step) ?? { start, end };
    intervals.set(step, { start: Math.min(known.start, start), end: Math.max(known.end, end) });
  };
  const ordered = stepsInOrder();
  if (profile) { for (const { step, start, end } of profile.spans) widen(steps[step], start, end); }
  else ordered.filter((step) => !isControl(step)).forEach((step, i) => widen(step, i, i + 1));
  for (const step of ordered.toReversed()) {
    const interval = intervals.get(step);
    if (interval && step.parent) widen(step.parent, interval.start, interval.end);
  }
  return intervals;
}

// From the start of a buffer's first step to the end of its last. Inputs are there from the start
// of the run, and outputs stay until its end.
function bufferLifetimes(intervals, duration) {
  return buffers.flatMap((buffer) => {
    const uses = [...buffer.writers, ...buffer.readers].map((step) => intervals.get(step)).filter(
      Boolean,
    );
    if (buffer.kind === "constant" || !buffer.bytes || !uses.length) return [];
    const start = buffer.kind === "input"
      ? 0
      : uses.reduce((first, use) => Math.min(first, use.start), Infinity);
    return {
      buffer,
      start,
      end: buffer.kind === "output" ? duration : largest(uses, (use) => use.end),
    };
  });
}

// The total size of the living buffers, as {start, end, bytes} for each stretch between changes.
function livingBytes(lifetimes) {
  const changes = lifetimes.flatMap((
    { buffer, start, end },
  ) => [[start, buffer.bytes], [end, -buffer.bytes]]);
  changes.sort((a, b) => a[0] - b[0]);
  let bytes = 0;
  return changes.flatMap(([start, change], i) => {
    bytes += change;
    const end = changes[i + 1]?.[0];
    return end > start ? { start, end, bytes } : [];
  });
}

// Each plan has an arena of its own. Returns where each starts if they are stacked, and their
// total.
function stackedArenas(lifetimes) {
  const bases = new Map();
  let total = 0;
  for (const [plan, inPlan] of Map.groupBy(lifetimes, ({ buffer }) => buffer.plan)) {
    bases.set(plan, total);
    total += largest(inPlan, ({ buffer }) => buffer.offset + buffer.bytes);
  }
  return { bases, total };
}
