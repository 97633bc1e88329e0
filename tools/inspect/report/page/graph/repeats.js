// Finds the stretches of a sequence that say the same thing several times over.
"use strict";

const LONGEST_PERIOD = 1500;
const MOST_COMPARISONS = 4e7;

function periodicStretches(tokens) {
  const stretches = [];
  const count = tokens.length;
  const longest = Math.min(count >> 1, LONGEST_PERIOD, MOST_COMPARISONS / count);
  for (let period = 1; period <= longest; period++) {
    for (let start = 0, i = 0; i + period <= count; i++) {
      if (i + period < count && tokens[i] === tokens[i + period]) continue;
      if (i - start >= period) stretches.push({ start, end: i + period, period });
      start = i + 1;
    }
  }
  return stretches;
}

function longestFreePart({ start, end }, isTaken) {
  let best = { start, end: start };
  for (let from = start, i = start; i <= end; i++) {
    if (i < end && !isTaken[i]) continue;
    if (i - from > best.end - best.start) best = { start: from, end: i };
    from = i + 1;
  }
  return best;
}

// How far from `cut`, in `direction`, one more copy reaches if it may hold a few extra items: a
// first layer often computes a mask for the rest. 0 if there is no such copy.
function nearCopyLength(tokens, isTaken, cut, period, direction) {
  const at = (offset) => (direction > 0 ? cut + offset : cut - 1 - offset);
  let length = 0;
  for (let matched = 0; matched < period; length++) {
    if (isTaken[at(length)] !== 0 || length - matched > period / 12) return 0;
    if (tokens[at(length)] === tokens[at(matched - period)]) matched++;
  }
  return length;
}

// Returns for each repeat of `keys`, in order, the places that bound its copies. `crossings[i]`
// counts the values that are alive just before item i.
function findRepeats(keys, crossings, isWorthFolding) {
  const numbers = new Map();
  const tokens = Int32Array.from(
    keys,
    (key) => numbers.get(key) ?? numbers.set(key, numbers.size).size - 1,
  );
  const copiesIn = ({ start, end }, period) => Math.floor((end - start) / period);
  const saving = (stretch) => (copiesIn(stretch, stretch.period) - 1) * stretch.period;

  const repeats = [];
  const isTaken = new Uint8Array(tokens.length);
  for (const stretch of periodicStretches(tokens).sort((a, b) => saving(b) - saving(a))) {
    const { period } = stretch;
    const free = longestFreePart(stretch, isTaken);
    const copies = copiesIn(free, period);
    if (copies < 2 || !isWorthFolding(free.start, period, copies)) continue;

    // A stretch longer than its whole copies can be cut in several places. Layers end where the
    // fewest values cross.
    let { start } = free;
    for (let other = start; other + copies * period <= free.end; other++) {
      if (crossings[other + period] <= crossings[start + period]) start = other;
    }
    const cuts = Array.from({ length: copies + 1 }, (_, i) => start + i * period);
    const [before, after] = [[start, -1], [cuts.at(-1), 1]].map(([cut, direction]) =>
      nearCopyLength(tokens, isTaken, cut, period, direction)
    );
    if (before) cuts.unshift(start - before);
    if (after) cuts.push(cuts.at(-1) + after);
    isTaken.fill(1, cuts[0], cuts.at(-1));
    repeats.push(cuts);
  }
  return repeats.sort((a, b) => a[0] - b[0]);
}
