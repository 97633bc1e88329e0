// Starts the page, and runs what surrounds the views: the title, tabs, dividers, theme and keys.
"use strict";

// A view starts when it is first shown, and may return a function that follows the selection.
const views = [
  { title: "Overview", start: startOverview },
  steps.length > 0 && { title: "Kernels", start: startKernels },
  kernels.length > 0 && codeStages.length > 0 && { title: "Code", start: startCode },
  profile?.limits && { title: "Roofline", start: startRoofline },
  steps.length > 0 && { title: profile ? "Timeline" : "Memory", start: startTimeline },
].filter(Boolean);
let shownView = null;

function showView(title) {
  shownView = views.find((view) => view.title === title);
  for (const view of views) {
    view.panel.hidden = view !== shownView;
    view.tab.tabIndex = view === shownView ? 0 : -1;
    view.tab.setAttribute("aria-selected", view === shownView);
  }
  if (!shownView.panel.hasChildNodes()) shownView.follow = shownView.start(shownView.panel);
  shownView.follow?.();
}

function startTabs() {
  for (const view of views) {
    const id = view.title.toLowerCase();
    view.tab = html("button", {
      id: `${id}-tab`,
      role: "tab",
      "aria-controls": id,
      onclick: () => showView(view.title),
    }, view.title);
    view.panel = html("div", { id, role: "tabpanel", "aria-labelledby": view.tab.id });
    byId("tabs").append(view.tab);
    byId("panels").append(view.panel);
  }
  const moveBy = (offset) => () => {
    showView(views.at((views.indexOf(shownView) + offset) % views.length).title);
    shownView.tab.focus();
  };
  onKeys(byId("tabs"), { ArrowRight: moveBy(1), ArrowLeft: moveBy(-1) });
  onSelection((origin) => shownView.follow?.(origin));
  showView("Overview");
}

// The share of its parent that lies before a divider is the parent's `--split`.
function startDivider(divider, percent) {
  const isUpright = divider.getAttribute("aria-orientation") === "vertical";
  const set = (wanted) => {
    percent = clamp(wanted, 15, 85);
    divider.parentElement.style.setProperty("--split", `${percent}%`);
    divider.setAttribute("aria-valuenow", Math.round(percent));
  };
  divider.onpointerdown = (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (!divider.hasPointerCapture(event.pointerId)) return;
    const { left, top, width, height } = divider.parentElement.getBoundingClientRect();
    set(100 * (isUpright ? (event.clientX - left) / width : (event.clientY - top) / height));
  };
  const [less, more] = [() => set(percent - 5), () => set(percent + 5)];
  onKeys(divider, { ArrowLeft: less, ArrowUp: less, ArrowRight: more, ArrowDown: more });
  set(percent);
}

function startTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const announce = () => dispatchEvent(new Event("themechange"));
  prefersDark.onchange = announce;
  byId("theme").onclick = () => {
    dataset.theme = (dataset.theme ? dataset.theme === "dark" : prefersDark.matches)
      ? "light"
      : "dark";
    announce();
  };
}

// Many models are a file called model.onnx, in a folder that has their name.
function showTitle() {
  const parts = (model.path ?? "Model").split("/");
  const title = parts.slice(/^model\./.test(parts.at(-1)) ? -2 : -1).join("/");
  document.title = `${visible(title)} – Weir`;
  fill(byId("title"), title);
  const formats = { onnx: "ONNX", mxnet: "MXNet", ir: "Weir IR", weir: "Compiled" };
  fill(
    byId("subtitle"),
    [formats[model.format], model.target ?? "cannot be compiled"].filter(Boolean).join(" · "),
  );
}

function startKeys() {
  const showKeys = () => byId("keys").showModal();
  byId("help").onclick = showKeys;
  byId("close-keys").onclick = () => byId("keys").close();
  const unlessBusy = (action) => (event) =>
    !event.target.matches("#search, select, dialog, dialog *") && action();
  onKeys(document, {
    "/": unlessBusy(() => byId("search").focus()),
    "?": unlessBusy(showKeys),
    g: unlessBusy(() => byId("graph").focus()),
    v: unlessBusy(() => shownView.tab.focus()),
    d: unlessBusy(() => byId("details").focus()),
    Escape: unlessBusy(() => select(null)),
  });
}

// report.html#NAME opens at that node.
function followFragment() {
  const name = new URLSearchParams(
    `name=${location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)}`,
  ).get("name");
  const [thing] = name ? findThings(name) : [];
  if (thing) select(thing);
}

showTitle();
startTheme();
startKeys();
startDivider(byId("column-divider"), 44);
startDivider(byId("row-divider"), 58);
startTabs();
startSearch();
startGraphPane();
onSelection(showDetails);
showDetails();
addEventListener("hashchange", followFragment);
followFragment();
