// Turns numbers and names into short text.
"use strict";

// Spells out what would be invisible or would reorder the text around it.
function visible(text) {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

const threeDigits = (number) => String(Number(number.toPrecision(3)));

function scaled(number, base, units) {
  let unit = 0;
  for (; number >= 999.5 && unit + 1 < units.length; unit++) number /= base;
  return `${threeDigits(number)} ${units[unit]}`.trim();
}

const formatInteger = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const formatCount = (count) => scaled(count, 1000, ["", "k", "M", "G", "T", "P", "E"]);
const formatBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const formatTime = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const formatRate = (rate) => (rate >= 100 ? formatInteger(rate) : rate.toFixed(rate < 1 ? 2 : 1));
const formatShare = (share) =>
  share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const counted = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
