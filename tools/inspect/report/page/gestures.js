// Dragging, pinching, the wheel and the keys, for anything that pans and zooms.
"use strict";

// `pan(dx, dy)` and `zoom(factor, x, y)` are in the element's pixels. `tap(event)` is a press that
// did not become a drag.
function addGestures(element, { pan, zoom, fit, tap }) {
  const pointers = new Map();
  let press = null;
  const zoomAt = (factor, x, y) => {
    const { left, top } = element.getBoundingClientRect();
    zoom(factor, x - left, y - top);
  };
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  element.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    press = pointers.size ? null : event;
    pointers.set(event.pointerId, event);
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last || (press && distance(press, event) < 4)) return;
    press = null;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    pointers.set(event.pointerId, event);
    if (other) {
      zoomAt(distance(event, other) / (distance(last, other) || 1), other.clientX, other.clientY);
    } else pan(event.clientX - last.clientX, event.clientY - last.clientY);
  });
  element.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && press) tap(press);
  });
  element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      zoomAt(Math.exp(-clamp(dy, -25, 25) / 100), event.clientX, event.clientY);
    } else pan(-dx, -dy);
  }, { passive: false });

  const zoomBy = (factor) => () => zoom(factor, element.clientWidth / 2, element.clientHeight / 2);
  const actions = { "+": zoomBy(1.4), "=": zoomBy(1.4), "-": zoomBy(1 / 1.4), 0: fit };
  onKeys(element, {
    ...actions,
    "Shift+ArrowLeft": () => pan(80, 0),
    "Shift+ArrowRight": () => pan(-80, 0),
    "Shift+ArrowUp": () => pan(0, 80),
    "Shift+ArrowDown": () => pan(0, -80),
  });
  return actions;
}
