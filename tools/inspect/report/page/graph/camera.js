// Which part of the graph is in view.
"use strict";

function makeCamera(frame, scene, bounds) {
  const MARGIN = 24;
  const view = { x: 0, y: 0, scale: 1 };
  const fittingScale = () =>
    Math.min(
      (frame.clientWidth - 2 * MARGIN) / bounds().width,
      (frame.clientHeight - 2 * MARGIN) / bounds().height,
    );

  // Some of the graph always stays in view.
  function moveTo(x, y, scale = view.scale) {
    const { width, height } = bounds();
    view.x = clamp(x, 60 - width * scale, frame.clientWidth - 60);
    view.y = clamp(y, 60 - height * scale, frame.clientHeight - 60);
    view.scale = scale;
    scene.setAttribute(
      "transform",
      `translate(${Math.round(view.x)} ${Math.round(view.y)}) scale(${scale})`,
    );
    scene.classList.toggle("distant", scale < 0.35);
  }

  function showFromTop(scale) {
    const { width, height } = bounds();
    moveTo(
      (frame.clientWidth - width * scale) / 2,
      Math.max(MARGIN, (frame.clientHeight - height * scale) / 2),
      scale,
    );
  }

  return {
    pan: (dx, dy) => moveTo(view.x + dx, view.y + dy),
    fit: () => showFromTop(clamp(fittingScale(), 1e-3, 1)),

    zoom(factor, x, y) {
      const scale = clamp(view.scale * factor, clamp(fittingScale(), 1e-3, 0.3), 3);
      const grown = scale / view.scale;
      moveTo(x - (x - view.x) * grown, y - (y - view.y) * grown, scale);
    },

    // The whole graph if it would be legible, and otherwise its top, around the box `first`.
    start(first) {
      const whole = fittingScale();
      showFromTop(
        clamp(whole >= 0.7 ? whole : (frame.clientWidth - 2 * MARGIN) / bounds().width, 0.7, 1),
      );
      const spare = frame.clientWidth - bounds().width * view.scale;
      if (first && spare < 0) {
        const centred = frame.clientWidth / 2 - (first.x + first.width / 2) * view.scale;
        moveTo(clamp(centred, spare, 0), view.y);
      }
    },

    // Keeps the top of a box where it was, after a new layout has moved it, and its title in view.
    follow(before, after) {
      const dx = before.x + before.width / 2 - after.x - after.width / 2;
      moveTo(
        Math.max(view.x + dx * view.scale, MARGIN / 2 - after.x * view.scale),
        view.y + (before.y - after.y) * view.scale,
      );
    },

    // Brings a box into view at a scale of at least `least`, moving only along an axis where it is
    // cut off.
    reveal(box, least) {
      const scale = Math.max(view.scale, least);
      const along = (offset, start, size, room, lead) => {
        const isInView = scale === view.scale && offset + start * scale >= 0 &&
          offset + (start + size) * scale <= room;
        return isInView ? offset : lead(room - size * scale) - start * scale;
      };
      const isTall = box.height * scale > frame.clientHeight - 2 * MARGIN;
      const isWide = box.width * scale > frame.clientWidth;
      moveTo(
        along(
          view.x,
          box.x,
          box.width,
          frame.clientWidth,
          (spare) => (isWide && isTall ? MARGIN : spare / 2),
        ),
        along(
          view.y,
          box.y,
          isTall ? 3 * HEADER_HEIGHT : box.height,
          frame.clientHeight,
          (spare) => (isTall ? MARGIN : spare / 2),
        ),
        scale,
      );
    },
  };
}
