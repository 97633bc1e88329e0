// Measures text, and shortens it to fit.
"use strict";

const FONTS = { title: "600 12px", small: "11px" };
const ruler = document.createElement("canvas").getContext("2d");
const fontFamily = getComputedStyle(document.body).fontFamily;

function textWidth(text, font) {
  ruler.font = `${FONTS[font]} ${fontFamily}`;
  return ruler.measureText(text).width;
}

// Shortens text to a width. Paths keep their ends, which is where they differ.
function fitted(text, font, width, keepsEnd = false) {
  const characters = [...visible(keepsEnd ? text.slice(-80) : text.slice(0, 80))];
  const cut = (
    count,
  ) => (keepsEnd
    ? `…${characters.slice(-count).join("")}`
    : `${characters.slice(0, count).join("")}…`);
  const full = textWidth(characters.join(""), font);
  if (full <= width) return characters.join("");
  let count = Math.max(1, Math.ceil((characters.length * width) / full));
  while (count > 1 && textWidth(cut(count), font) > width) count--;
  return cut(count);
}
