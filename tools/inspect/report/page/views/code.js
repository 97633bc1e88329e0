// The generated code of the selected step, and the way back to everything that shares it.
"use strict";

const STAGE_NAMES = {
  kernel: "Kernel IR",
  llvm: "LLVM IR",
  assembly: "Assembly",
  cuda: "CUDA",
  ptx: "PTX",
};
const codeTexts = embedded("code-data"); // by stage and kernel
const codeStages = Object.keys(codeTexts);
let showCodeStage = null; // set once the view has started

const LINE_HEIGHT = 18; // as in panels.css

const COMMENTS = {
  kernel: /(?:\/\/|#\s).*/,
  llvm: /;.*/,
  assembly: /(?:\/\/|#\s|#$).*/,
  cuda: /\/\/.*/,
  ptx: /\/\/.*/,
};
const KEYWORDS =
  /\b(?:for|if|else|while|return|define|declare|br|ret|phi|call|load|store|kernel|var|const|extern)\b/;
const MNEMONICS = /(?<=^\s+)[a-z][\w.]*/;
const TOKEN_CLASSES = ["comment", "keyword", "label", "literal"];

function tokenPattern(stage) {
  const keywords = stage === "assembly" || stage === "ptx" ? MNEMONICS : KEYWORDS;
  const patterns = [
    COMMENTS[stage] ?? COMMENTS.cuda,
    keywords,
    /^[\w.$]+:/,
    /(?<![\w%.])-?\d[\w.+]*/,
  ];
  return new RegExp(patterns.map(({ source }) => `(${source})`).join("|"), "g");
}

function highlightLine(line, pattern) {
  const pieces = [];
  let done = 0;
  for (const match of line.matchAll(pattern)) {
    pieces.push(
      line.slice(done, match.index),
      html("span", { class: TOKEN_CLASSES[match.slice(1).findIndex(Boolean)] }, match[0]),
    );
    done = match.index + match[0].length;
  }
  return [pieces, line.slice(done)];
}

const withoutTabs = (line) =>
  line.split("\t").reduce((done, part) => done.padEnd((done.length & ~7) + 8) + part);

// Lines come in chunks, which are coloured as they scroll into view.
function listing(text, stage) {
  const CHUNK = 200;
  const lines = text.trimEnd().split("\n").map(withoutTabs);
  const pattern = tokenPattern(stage);
  const element = html("div", {
    class: "listing",
    tabindex: 0,
    role: "region",
    "aria-label": STAGE_NAMES[stage],
  });
  for (let start = 0; start < lines.length; start += CHUNK) {
    const part = lines.slice(start, start + CHUNK);
    const chunk = html("div", { class: "chunk", style: `--lines: ${part.length}` });
    const colour = () =>
      fill(
        chunk,
        part.map((line, i) =>
          html("div", { "data-line": start + i + 1 }, highlightLine(line, pattern))
        ),
      );
    chunk.textContent = part.map(visible).join("\n"); // so that the browser's own search finds it
    element.append(chunk);
    if (start === 0) colour();
    else {
      const watcher = new IntersectionObserver((entries) => {
        if (!entries.at(-1).isIntersecting) return;
        watcher.disconnect();
        colour();
      }, { root: element, rootMargin: "600px" });
      watcher.observe(chunk);
    }
  }
  return element;
}

function startCode(panel) {
  const withCode = steps.filter((step) => step.kernel);
  const stageButtons = html("div", { class: "segments", role: "group", "aria-label": "Stage" });
  const [owner, body] = [html("div", { class: "owner" }), html("div", { class: "fill" })];
  let step = withCode.reduce((best, other) => (costOf(other) > costOf(best) ? other : best));
  let stage, shown;

  function show() {
    step = [...selection.steps].find((other) => other.kernel) ?? step;
    const sharers = step.kernel.steps;
    const onchange = (event) => {
      select(sharers[event.target.selectedIndex]);
      owner.querySelector("select").focus();
    };
    fill(
      owner,
      linkTo(step),
      sharers.length > 1 &&
        html(
          "select",
          { "aria-label": "Steps that share this code", onchange },
          sharers.map((other, i) =>
            html(
              "option",
              { selected: other === step ? "" : null },
              `${i + 1} of ${sharers.length} uses: #${other.id}`,
            )
          ),
        ),
    );

    const key = `${step.kernel.id} ${stage}`;
    if (key === shown) return;
    shown = key;
    const text = codeTexts[stage][step.kernel.id];
    const command = mono(`weir inspect MODEL --stage ${stage} --node NAME`);
    fill(
      body,
      text ? listing(text, stage) : note(
        "The report holds the code of the costliest kernels only. For this one, run ",
        command,
        ".",
      ),
    );
    // Assembly starts with its constants.
    const constants = stage === "assembly" &&
      text?.split("\n").findIndex((line) => /^\w+:/.test(line));
    if (constants > 0) body.firstChild.scrollTop = constants * LINE_HEIGHT;
  }

  fill(panel, html("div", { class: "toolbar" }, stageButtons, owner), body);
  showCodeStage = segments(
    stageButtons,
    codeStages.map((key) => [key, STAGE_NAMES[key] ?? key]),
    (key) => {
      stage = key;
      show();
    },
  );
  showCodeStage(codeStages[0]);
  return show;
}
