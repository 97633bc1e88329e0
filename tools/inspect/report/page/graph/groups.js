// The items of a graph's tree: vertices, and groups of them.
//
// An item's `scope` is the path that its names share, such as "/layer3/layer3.1/", or null if it
// suits any. Two items with the same `signature` hold the same operators.
"use strict";

function walk(root, descends = () => true) {
  const found = [];
  for (const stack = [root]; stack.length;) {
    const item = stack.pop();
    found.push(item);
    if (item.children && descends(item)) stack.push(...item.children.toReversed());
  }
  return found;
}

const leavesOf = (group) => walk(group).filter((item) => item.thing !== item);

function ancestorsOf(item) {
  const ancestors = [];
  while ((item = item.parent)) ancestors.push(item);
  return ancestors;
}

function adopt(item, children) {
  item.children = children;
  for (const child of children) child.parent = item;
  item.size += sum(children, (child) => child.size);
  item.time += sum(children, (child) => child.time);
  item.signature = `${item.title}(${children.map((child) => child.signature)})`;
  item.lastUse = Math.max(item.lastUse, largest(children, (child) => child.lastUse));
  return item;
}

function makeGroup(kind, name, children) {
  const { noun, order } = children[0] ?? {};
  const group = {
    is: "group",
    kind,
    name,
    noun,
    order,
    scope: sharedScope(children),
    size: 0,
    time: 0,
    lastUse: 0,
  };
  group.thing = group;
  return adopt(group, children);
}

function sharedScope(items) {
  const scopes = items.map((item) => item.scope).filter((scope) => scope !== null);
  return scopes.length === 0 ? null : scopes.reduce((shared, scope) => {
    let length = 0;
    while (length < shared.length && shared[length] === scope[length]) length++;
    return scopeOf(shared.slice(0, length));
  });
}

const scopeOf = (name) => name.slice(0, name.lastIndexOf("/") + 1);
const scopeName = (scope) => scope?.split("/").at(-2) ?? "";

// A name without the scope that its group already shows.
function shortName({ name, parent: { kind, scope } }) {
  const isShown = (kind === "scope" || kind === "block") && scope && name.startsWith(scope);
  return isShown ? name.slice(scope.length) : name;
}
