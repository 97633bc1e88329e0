// Tracks on one axis of time: what each worker ran, how much memory was alive, and where it lay.
//
// A track has a `title`, a `scale` for the left margin, and `marks`. A mark has `start` and `end`
// on the axis, `low` and `high` from 0 to 1 within its track, a `colour`, and perhaps a `thing`.
"use strict";

function workerTrack() {
  const lanes = Math.max(profile.threads, largest(profile.spans, (span) => span.worker + 1));
  const marks = profile.spans.map(({ worker, step: id, start, end, victim }) => {
    const step = steps[id];
    const describe = () => [
      step.name,
      `${kindOf(step)}, ${formatTime(end - start)}`,
      victim >= 0 && `Stolen from worker ${victim}`,
    ];
    const high = 1 - worker / lanes;
    return {
      start,
      end,
      high,
      low: high - 0.9 / lanes,
      colour: step.family,
      thing: step,
      label: step.name,
      isStolen: victim >= 0,
      describe,
    };
  });
  const busy = sum(marks, ({ start, end }) => end - start) / (lanes * profile.span_time);
  const every = Math.ceil(lanes / 8);
  const scale = Array.from(
    { length: Math.ceil(lanes / every) },
    (_, i) => [1 - (i * every + 0.45) / lanes, `Worker ${i * every}`],
  );
  const detail = profile.is_cut_short
    ? "the start of a run that is too long to show"
    : `${formatShare(busy)} busy`;
  return { title: "Workers", detail, scale, marks, weight: clamp(0.4 * lanes, 0.5, 2.5) };
}

function memoryTracks(intervals, duration) {
  const lifetimes = bufferLifetimes(intervals, duration);
  const stretches = livingBytes(lifetimes);
  const peak = largest(stretches, (stretch) => stretch.bytes);
  const living = stretches.map(({ start, end, bytes }) => ({
    start,
    end,
    low: 0,
    high: bytes / peak,
    colour: "area",
    isArea: true,
    describe: () => [`${formatBytes(bytes)} alive`],
  }));

  const inArena = lifetimes.filter(({ buffer }) => buffer.kind === "arena");
  const { bases, total } = stackedArenas(inArena);
  const placed = inArena.map(({ buffer, start, end }) => {
    const low = (bases.get(buffer.plan) + buffer.offset) / total;
    const describe = () => [
      buffer.name,
      buffer.type,
      `${formatBytes(buffer.bytes)} at offset ${formatInteger(buffer.offset)}`,
    ];
    return {
      start,
      end,
      low,
      high: low + buffer.bytes / total,
      colour: buffer.writers[0]?.family ?? "map",
      thing: buffer,
      describe,
    };
  });
  const scaleTo = (bytes) => [[0, "0"], [1, formatBytes(bytes)]];
  return [
    {
      title: "Live memory",
      detail: "with inputs and outputs, without weights",
      scale: scaleTo(peak),
      marks: living,
      weight: 0.8,
    },
    {
      title: "Arena",
      detail: "each buffer at its planned offset",
      scale: scaleTo(total),
      marks: placed,
      weight: 1.2,
    },
  ].filter((track) => track.marks.length);
}

function roundTicks(start, end, most) {
  const rough = Math.max(1, (end - start) / most);
  const power = 10 ** Math.floor(Math.log10(rough));
  const interval = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(start / interval);
  return Array.from(
    { length: Math.floor(end / interval) - first + 1 },
    (_, i) => (first + i) * interval,
  );
}

function startTimeline(panel) {
  const [LEFT, RIGHT, TITLE_HEIGHT, AXIS_HEIGHT] = [74, 20, 30, 26];
  const intervals = stepIntervals();
  const duration =
    (profile ? profile.span_time : largest([...intervals.values()], ({ end }) => end)) || 1;
  const tracks = [profile && workerTrack(), ...memoryTracks(intervals, duration)].filter(Boolean);
  const label = tracks.map(({ title, detail, scale }) =>
    `${title}, ${detail}, to ${scale.at(-1)[1]}`
  ).join(". ");
  const canvas = html("canvas", {
    class: "timeline",
    tabindex: 0,
    role: "img",
    "aria-label": label,
  });
  const holder = html("div", { class: "fill" }, canvas);
  const pen = canvas.getContext("2d");
  let [from, to] = [0, duration];
  let colours;

  const plotWidth = () => holder.clientWidth - LEFT - RIGHT;
  const xOf = (time) => LEFT + ((time - from) / (to - from)) * plotWidth();
  const timeAt = (x) => from + ((x - LEFT) / plotWidth()) * (to - from);

  // A canvas cannot read the theme's variables, but an element can.
  function colourOf(name) {
    if (!colours.has(name)) {
      canvas.style.color = `var(--${name})`;
      colours.set(name, getComputedStyle(canvas).color);
    }
    return colours.get(name);
  }

  function write(text, x, y, colour, align = "left", font = "small") {
    Object.assign(pen, {
      fillStyle: colourOf(colour),
      textAlign: align,
      font: `${FONTS[font]} ${fontFamily}`,
    });
    pen.fillText(text, x, y);
  }

  function drawMarks({ marks, top, height }) {
    const isChosen = ({ thing }) =>
      thing && (thing === selection.thing || selection.steps.has(thing.writers?.[0] ?? thing));
    const dims = selection.steps.size > 0 && marks.some(isChosen);
    for (const mark of marks) {
      if (mark.end < from || mark.start > to) continue;
      const x = Math.max(LEFT, xOf(mark.start));
      const width = Math.min(LEFT + plotWidth(), xOf(mark.end)) - x;
      const [y, tall] = [top + (1 - mark.high) * height, (mark.high - mark.low) * height];
      const gap = mark.isArea ? 0 : 1;
      pen.globalAlpha = dims && !isChosen(mark) ? 0.4 : 1;
      pen.fillStyle = colourOf(mark.colour);
      if (mark.isArea) pen.fillRect(Math.floor(x), y, Math.ceil(x + width) - Math.floor(x), tall);
      else {pen.fillRect(
          x,
          y,
          width > 3 ? width - gap : Math.max(width, 0.6),
          tall > 3 ? tall - gap : Math.max(tall, 1),
        );}
      if (mark.label && width > 48 && tall > 15) {
        write(
          fitted(mark.label, "small", width - 10, true),
          x + 5,
          y + tall / 2 + 3.5,
          "on-colour",
        );
      }
      if (mark.isStolen && width > 3) {
        pen.fillStyle = colourOf("text");
        pen.fillRect(x, y + tall - 3, width - gap, 2);
      }
    }
    pen.globalAlpha = 1;
  }

  function drawAxis(bottom) {
    const ticks = roundTicks(from, to, plotWidth() / 90);
    const [unit, name] = !profile
      ? [1, ""]
      : to >= 2e9
      ? [1e9, " s"]
      : to >= 2e6
      ? [1e6, " ms"]
      : [1e3, " µs"];
    for (const tick of ticks) {
      pen.fillStyle = colourOf("line");
      for (const { top, height } of tracks) pen.fillRect(Math.round(xOf(tick)), top, 1, height);
      write(
        `${Number((tick / unit).toPrecision(9))}${tick ? name : ""}`,
        xOf(tick),
        bottom + 17,
        "muted",
        "center",
      );
    }
    if (!profile) write("Steps", LEFT - 16, bottom + 17, "muted", "right");
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = holder;
    if (!width) return;
    colours = new Map();
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    const unit = Math.max(0, height - AXIS_HEIGHT - tracks.length * TITLE_HEIGHT) /
      sum(tracks, (track) => track.weight);
    let bottom = 0;
    for (const track of tracks) {
      Object.assign(track, { top: bottom + TITLE_HEIGHT, height: Math.floor(track.weight * unit) });
      bottom = track.top + track.height;
    }
    drawAxis(bottom);
    for (const track of tracks) {
      write(track.title, LEFT, track.top - 8, "text", "left", "title");
      write(track.detail, LEFT + textWidth(track.title, "title") + 8, track.top - 8, "muted");
      for (const [level, text] of track.scale) {
        write(
          text,
          LEFT - 8,
          track.top + clamp((1 - level) * track.height + 4, 9, track.height),
          "muted",
          "right",
        );
      }
      drawMarks(track);
    }
  }

  function showRange(start, length) {
    length = clamp(length, Math.min(duration, profile ? 200 : 4), duration);
    from = clamp(start, 0, duration - length);
    to = from + length;
    draw();
  }

  function markAt({ offsetX, offsetY }) {
    const track = tracks.find(({ top, height }) => offsetY >= top && offsetY <= top + height);
    if (!track || offsetX < LEFT) return null;
    const level = 1 - (offsetY - track.top) / track.height;
    const slack = 1 / track.height;
    const inRow = track.marks.filter((mark) =>
      mark.isArea || (level >= mark.low - slack && level <= mark.high + slack)
    );
    const within = (pixels) =>
      inRow.find((mark) =>
        mark.start <= timeAt(offsetX + pixels) && mark.end >= timeAt(offsetX - pixels)
      );
    return within(0) ?? within(2);
  }

  addGestures(canvas, {
    pan: (dx, dy) => showRange(timeAt(LEFT - (dx || dy)), to - from),
    zoom: (factor, x) => showRange(timeAt(x) - (timeAt(x) - from) / factor, (to - from) / factor),
    fit: () => showRange(0, duration),
    tap: (event) => select(markAt(event)?.thing ?? null, "timeline"),
  });
  canvas.onpointermove = (event) => showTooltip(event, markAt(event)?.describe());
  canvas.onpointerleave = () => showTooltip();
  const inOrder = [...intervals.keys()].filter((step) => !isControl(step)).sort((a, b) =>
    intervals.get(a).start - intervals.get(b).start
  );
  const keys = walkingKeys(() => inOrder);
  onKeys(canvas, {
    ...keys,
    ArrowRight: keys.ArrowDown,
    ArrowLeft: keys.ArrowUp,
  });

  const hasSteals = tracks[0]?.marks.some((mark) => mark.isStolen);
  const stolen = hasSteals && legendEntry("line stolen", "Stolen");
  fill(panel, holder, chartLegend("Ctrl + wheel zooms", stolen));
  new ResizeObserver(draw).observe(holder);
  addEventListener("themechange", draw);

  return (origin) => {
    const interval = origin !== "timeline" && intervals.get([...selection.steps][0]);
    if (interval && (interval.end < from || interval.start > to)) {
      showRange((interval.start + interval.end - to + from) / 2, to - from);
    } else draw();
  };
}
