// Each kernel's speed against its arithmetic intensity, under the limits measured on the host.
"use strict";

function logarithmicAxis(low, high, start, end) {
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const at = (number) => start + ((Math.log10(number) - first) / (last - first)) * (end - start);
  const powers = Array.from(
    { length: Math.floor(last) - Math.floor(first) + 1 },
    (_, i) => 10 ** (Math.floor(first) + i),
  );
  const multiples = Math.abs(end - start) / (last - first) > 110 ? [1, 2, 5] : [1];
  const ticks = powers
    .flatMap((power) => multiples.map((multiple) => multiple * power))
    .filter((tick) => tick >= low && tick <= high)
    .map((tick) => [at(tick), tick < 1 ? threeDigits(tick) : formatInteger(tick)]);
  return { at, ticks, low, high, start, end };
}

function startRoofline(panel) {
  const points = steps.filter((step) => step.limit && step.flops > 0 && step.bytes > 0).sort((
    a,
    b,
  ) => b.time - a.time);
  const intensity = (step) => step.flops / step.bytes;
  const speed = (step) => step.flops / step.time;
  const least = (measure, start) =>
    points.reduce((low, step) => Math.min(low, measure(step)), start);
  const { peak, cache, memory } = profile.limits;
  const slopes = [["Cache", cache], ["Memory", memory]];
  const chart = svg("svg", {
    class: "roofline",
    tabindex: 0,
    role: "listbox",
    "aria-label": "Roofline",
  });
  const holder = html("div", { class: "fill" }, chart);
  let circles = [];

  function drawAxes(x, y) {
    return [
      x.ticks.map(([at, label]) => [
        svg("path", { class: "grid", d: `M${at} ${y.start}V${y.end}` }),
        svg("text", { x: at, y: y.start + 16, "text-anchor": "middle" }, label),
      ]),
      y.ticks.map(([at, label]) => [
        svg("path", { class: "grid", d: `M${x.start} ${at}H${x.end}` }),
        svg("text", { x: x.start - 8, y: at + 4, "text-anchor": "end" }, label),
      ]),
      svg("path", { class: "axis", d: `M${x.start} ${y.end}V${y.start}H${x.end}` }),
      svg(
        "text",
        { x: (x.start + x.end) / 2, y: y.start + 32, "text-anchor": "middle" },
        "FLOPs for each byte",
      ),
      svg("text", {
        transform: `translate(18 ${(y.start + y.end) / 2}) rotate(-90)`,
        "text-anchor": "middle",
      }, "GFLOP/s"),
    ];
  }

  function drawRoofs(x, y) {
    const top = y.at(peak);
    const lines = slopes.map(([name, bandwidth]) => {
      const from = Math.max(x.low, y.low / bandwidth);
      const [x0, y0, x1] = [x.at(from), y.at(from * bandwidth), x.at(peak / bandwidth)];
      const degrees = (Math.atan2(top - y0, x1 - x0) * 180) / Math.PI;
      return [
        svg("path", {
          class: `roof ${name.toLowerCase()}`,
          d: `M${x0} ${y0}L${x1} ${top}H${x.end}`,
        }),
        svg("text", {
          class: "limit",
          x: 22,
          y: -6,
          transform: `translate(${x0} ${y0}) rotate(${degrees})`,
        }, `${name} ${formatRate(bandwidth)} GB/s`),
      ];
    });
    return [
      lines,
      svg(
        "text",
        { class: "limit", x: x.end, y: top - 7, "text-anchor": "end" },
        `Peak ${formatRate(peak)} GFLOP/s`,
      ),
    ];
  }

  function drawPoint(step, x, y) {
    const lines = [
      step.name,
      `${kindOf(step)}, ${formatTime(step.time)}`,
      `${formatRate(speed(step))} GFLOP/s, ${limitText(step)}`,
    ];
    return svg("circle", {
      id: `point-${step.id}`,
      class: `point ${step.family}`,
      role: "option",
      "aria-label": lines.join(", "),
      cx: x.at(intensity(step)),
      cy: y.at(Math.max(speed(step), y.low)), // the slowest few must not flatten the rest
      r: 3 + 7 * Math.sqrt(step.time / points[0].time),
      onclick: () => select(step),
      onpointermove: (event) => showTooltip(event, lines),
      onpointerleave: () => showTooltip(),
    });
  }

  function highlight() {
    chart.classList.toggle("has-selection", points.some((step) => selection.steps.has(step)));
    circles.forEach((circle, i) =>
      circle.setAttribute("aria-selected", selection.steps.has(points[i]))
    );
    chart.append(...chart.querySelectorAll("[aria-selected=true]")); // in front of the rest
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = holder;
    if (!width) return;
    const ridges = slopes.map(([, bandwidth]) => peak / bandwidth);
    const x = logarithmicAxis(
      least(intensity, Math.min(...ridges) / 8) / 1.6,
      Math.max(largest(points, intensity), ...ridges) * 4,
      58,
      width - 20,
    );
    const y = logarithmicAxis(
      Math.max(least(speed, peak / 20), Math.min(largest(points, speed), peak / 20) / 300) / 1.8,
      Math.max(largest(points, speed), peak) * 2,
      height - 40,
      14,
    );
    circles = points.map((step) => drawPoint(step, x, y));
    fill(chart, svg("g", { "aria-hidden": true }, drawAxes(x, y), drawRoofs(x, y)), circles);
    highlight();
  }

  const unplotted = steps.filter((step) => step.time > 0).length - points.length;
  const saves = points.some((step) => step.schedule === "winograd");
  const remarks = [
    "Larger dots take longer.",
    saves && " Winograd does fewer FLOPs than are counted.",
    unplotted > 0 && ` No FLOPs in ${counted(unplotted, "step")}.`,
  ];
  fill(panel, holder, chartLegend(remarks));
  onKeys(chart, walkingKeys(() => points));
  new ResizeObserver(draw).observe(holder);
  return highlight;
}
