// The table of every step that does work.
"use strict";

function startKernels(panel) {
  const rows = steps.filter((step) => !isControl(step));
  const most = largest(rows, costOf) || 1;
  const perTime = (member) => (step) => (step.time ? step[member] / step.time : 0);
  const number = (title, width, value, format, hint) => ({
    title,
    width,
    value,
    hint,
    cell: (step) => (value(step) ? format(value(step)) : muted("–")),
  });
  const share = {
    title: "Share",
    width: "108px",
    value: costOf,
    cell: (step) =>
      bar(costOf(step) / most, formatShare(costOf(step) / totalCost), profile ? "hot" : ""),
  };
  const measured = [
    number("Time", "74px", (step) => step.time, formatTime, "In one run: the median"),
    share,
    number("GFLOP/s", "80px", perTime("flops"), formatRate),
    number("GB/s", "58px", perTime("bytes"), formatRate),
    profile?.limits &&
    number(
      "Of limit",
      "74px",
      (step) => step.limit?.share ?? 0,
      formatShare,
      "How close it is to the roofline",
    ),
  ];
  const planned = [
    {
      title: "Result",
      width: "minmax(90px, 1.5fr)",
      isText: true,
      value: (step) => step.type ?? "",
      cell: (step) => muted(step.type),
    },
    number("FLOPs", "70px", (step) => step.flops, formatCount),
    share,
    number("Bytes", "78px", (step) => step.bytes, formatBytes, "Read and written"),
  ];
  const columns = [
    {
      title: "#",
      width: "52px",
      isRising: true,
      value: (step) => step.id,
      cell: (step) => muted(step.id),
    },
    { title: "Source node", width: "minmax(130px, 2fr)", isText: true, value: (step) => step.name },
    {
      title: "Kernel",
      width: "minmax(104px, 0.8fr)",
      isText: true,
      value: (step) => step.schedule,
      cell: (step) => [dot(step.family), step.schedule],
    },
    rows.some((step) => step.calls > 1) &&
    number("Calls", "58px", (step) => step.calls, formatInteger),
    ...(profile ? measured : planned),
  ].filter(Boolean);

  const table = makeTable({
    label: "Kernels",
    columns,
    rows,
    first: profile ? "Time" : "FLOPs",
    onRow: (step) => select(step, "table"),
    isSelected: (step) => selection.steps.has(step),
  });
  onKeys(table.element, walkingKeys(table.rows));
  fill(panel, table.element);
  return (origin) => (origin === "table" ? table.draw() : table.showSelection());
}
