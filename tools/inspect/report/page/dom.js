// Makes elements. Strings only ever become text nodes, so no name from a model is parsed as markup.
"use strict";

const byId = (id) => document.getElementById(id);

// Children may be nested in arrays. Those that are false, null or undefined are left out.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child !== false && child != null) element.append(visible(String(child)));
  }
  return element;
}

// A function is a listener, under a name such as `onclick`.
function decorate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, visible(String(value)));
  }
  return fill(element, children);
}

function html(tag, attributes = {}, ...children) {
  return decorate(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return decorate(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);
}

// Runs the action named by a key's name, such as "ArrowUp" or "Shift+ArrowUp". The first that
// does not return false has the key to itself.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || action(event) === false) return;
    event.preventDefault();
  });
}
