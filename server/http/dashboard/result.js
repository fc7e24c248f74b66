// One result: its figures (for a dataset, by run and time), findings, tables and provenance.
import { callMethod, downloadFile, fetchResultFile } from "./api.js";
import {
  html, makeBadge, makeButton, makeCard, makeDate, makeHeading, makeHint, makeLabel, makeLink,
  makeRow, makeTabs, setChildren, sleep,
} from "./dom.js";
import { makeFigure } from "./figure.js";
import { drawFindings, formatQuantities, makeCellTable } from "./findings.js";

const FRAME_MS = 100;
// The figures that show one run, by the result's type.
const PER_RUN_FIGURES = { dataset: ["frame", "montage"], features: ["series"], model: ["forecast"] };

// Its caption is `describe(value)`.
function makeSlider(name, describe, change) {
  const input = html("input", { id: name, type: "range", min: 0, input: () => element.set() });
  const caption = html("output");
  const element = makeLabel(name, input, caption);
  element.classList.add("slider");
  element.value = () => input.valueAsNumber;
  element.range = (count, value = element.value()) => {
    Object.assign(input, { max: count - 1, value });
    setChildren(caption, describe(element.value()));
  };
  element.set = (value = element.value()) => {
    element.range(Number(input.max) + 1, value);
    return change();
  };
  return element;
}

function makePlayButton(time, countFrames) {
  let clickCount = 0;
  const element = makeButton("Play", async () => {
    const clickIndex = ++clickCount;
    setChildren(element, clickIndex % 2 === 1 ? "Pause" : "Play");
    while (clickIndex % 2 === 1 && clickIndex === clickCount && element.isConnected) {
      const next = element.checkVisibility() && time.set((time.value() + 1) % countFrames());
      await Promise.all([next, sleep(FRAME_MS)]);
    }
  });
  return element;
}

function makeViewer(result, figures, stem) {
  const { parameters = [], rows = [] } = result.runs ?? {};
  const image = makeFigure();
  const query = { ref: result.id };
  const countFrames = () => Number(rows[run.value()].frames);
  function describeRun(index) {
    // A model's figure takes the runs in an order of its own, and names the one that it shows.
    if (result.type === "model") return "";
    const { values, label, failure } = rows[index];
    const named = formatQuantities(parameters.map((name, i) => ({ name, value: values[i] })));
    return [`${index} of 0–${rows.length - 1}`, label, named, failure].filter(Boolean).join(" · ");
  }
  function redraw() {
    const isPerRun = PER_RUN_FIGURES[result.type]?.includes(query.figure) ?? false;
    run.hidden = !isPerRun || rows.length < 2;
    player.hidden = !isPerRun || query.figure !== "frame" || countFrames() < 2;
    if (isPerRun) time.range(countFrames());
    query.run = isPerRun ? run.value() : 0;
    query.frame = player.hidden ? -1 : time.value();
    return image.draw(query);
  }
  const run = makeSlider("run", describeRun, redraw);
  const time = makeSlider("frame", (frame) => `${frame} of 0–${countFrames() - 1}`, redraw);
  const player = makeRow(time, makePlayButton(time, countFrames));
  if (rows.length > 0) {
    run.range(rows.length, 0);
    time.range(countFrames(), countFrames() - 1);
  }
  const channels = (result.type === "dataset" && result.detail.channels) || [];
  const pickChannel = ({ target }) => {
    if (target.value) query.channel = target.value;
    else delete query.channel;
    return redraw();
  };
  const channel = channels.length > 1 && makeLabel("channel", html("select", { change: pickChannel },
    html("option", { value: "" }, "default"),
    channels.map((name, value) => html("option", { value }, name))));
  const save = (format) => makeButton(format.toUpperCase(), () =>
    downloadFile(`figure.${format}`, query, `${stem}-${query.figure}.${format}`));
  const chooser = makeTabs(figures, (name) => {
    query.figure = name;
    return redraw();
  });
  const saveButtons = html("div", { class: "row end" }, ["svg", "png", "pdf"].map(save));
  return makeCard("", makeRow(chooser, channel, saveButtons), image, run, player);
}

function makeTableBrowser(ref, names, stem) {
  const body = html("div", { class: "live" });
  let table;
  const chooser = makeTabs(names, async (name) => {
    table = name;
    const cells = await (await fetchResultFile("table.json", { ref, table })).json();
    if (table === name) setChildren(body, makeCellTable(cells));
  });
  const save = () => downloadFile("table.csv", { ref, table }, `${stem}-${table}.csv`);
  return makeCard("Tables", makeRow(chooser, makeButton("CSV", save, "end")), body);
}

function makeProvenanceCard({ id, provenance }) {
  const inputs = Object.entries(provenance.inputs).map(([name, input], i) =>
    [i === 0 ? ", from " : ", ", makeLink("result", input, name)]);
  const study = html("pre");
  callMethod("Reproduce", { ref: id }).then(({ toml }) => setChildren(study, toml),
    (e) => setChildren(study, e.message));
  return makeCard("How it was made",
    makeHint(`By ${provenance.kind}, for ${provenance.owner}, `,
      makeDate(provenance.created), inputs),
    study);
}

export async function showResult({ root, id }) {
  const result = await callMethod("GetResult", { ref: decodeURIComponent(id) });
  const { figures, tables } =
    await (await fetchResultFile("contents.json", { ref: result.id })).json();
  const name = result.provenance.step || `${result.type} ${result.id}`;
  const found = drawFindings(result);
  setChildren(root, makeHeading(name, makeBadge(result.type)),
    makeHint(`Result ${result.id}: ${result.summary}`),
    figures.length > 0 && makeViewer(result, figures, name),
    found.length > 0 && makeCard("Findings", found),
    tables.length > 0 && makeTableBrowser(result.id, tables, name),
    makeProvenanceCard(result));
}
