// The filtered, paged lists.
import { callMethod } from "./api.js";
import {
  formatBytes, formatDuration, html, makeBadge, makeButton, makeCard, makeDate, makeError,
  makeHeading, makeLabel, makeLink, makeLiveView, makeNoWrap, makeRow, makeTable, setChildren,
} from "./dom.js";
import { pointColumns } from "./findings.js";

export const drawStudies = (studies) => makeTable(studies, [
  ["Id", (study) => study.id],
  ["Study", (study) => makeLink("study", study.id, study.name)],
  ["Owner", (study) => study.owner],
  ["State", (study) => makeBadge(study.state)],
  ["Submitted", (study) => makeDate(study.created)],
  ["Took", (study) => study.finished > 0 && formatDuration(study.finished - study.created)],
]);

const drawResults = (results) => makeTable(results, [
  ["Result", (result) => makeLink("result", result.id, result.origin || result.id)],
  ["Type", (result) => result.type],
  ["Summary", (result) => result.summary],
  ["Owner", (result) => result.owner],
  ["Size", (result) => makeNoWrap(formatBytes(result.bytes))],
  ["Made", (result) => makeDate(result.created)],
]);

const drawPoints = (entries) => makeTable(entries.map((entry) => ({ ...entry.point, entry })), [
  ["Result", ({ entry }) => makeLink("result", entry.result, entry.origin)],
  ...pointColumns,
]);

// `filters` maps each field of the request to its label and, if they are fixed, its choices.
const makeListPage = (title, method, draw, filters, fixed) => ({ root, startPolling }) => {
  const request = { ...fixed };
  // The page_token of each page after the first, up to the current one.
  let pageTokens = [];
  const loadPage = (tokens) => {
    pageTokens = tokens;
    return refresh();
  };
  const list = makeLiveView((page) => page.error ? makeError(page.error) : [
    draw(page),
    makeRow(pageTokens.length > 0 && makeButton("Newer", () => loadPage(pageTokens.slice(0, -1))),
      page.next_page_token &&
        makeButton("Older", () => loadPage([...pageTokens, page.next_page_token]))),
  ]);
  async function refresh() {
    const requested = pageTokens;
    const page = await callMethod(method,
      { ...request, page_token: pageTokens.at(-1) }).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
      return { error: error.message };
    });
    if (requested === pageTokens) list.update(page);
  }
  const controls = Object.entries(filters).map(([name, [label, choices]]) => {
    const change = (event) => {
      request[name] = event.target.value;
      return loadPage([]);
    };
    const options = choices?.map((choice) => html("option", {}, choice));
    return makeLabel(label, choices
      ? html("select", { name, change }, html("option", { value: "" }, "any"), options)
      : html("input", { name, change, type: "search", placeholder: "any" }));
  });
  setChildren(root, makeHeading(title), makeCard("", makeRow(controls), list));
  startPolling(refresh);
};

export const showStudies = makeListPage("Studies", "ListStudies",
  (page) => drawStudies(page.studies), {
    name: ["Name"],
    owner: ["Owner"],
    state: ["State", ["queued", "running", "done", "failed", "cancelled"]],
  });

export const showDatasets = makeListPage("Datasets", "ListResults",
  (page) => drawResults(page.results), { study: ["Study"], owner: ["Owner"] }, { kind: "dataset" });

export const showResults = makeListPage("Results", "ListResults",
  (page) => drawResults(page.results),
  { study: ["Study"], owner: ["Owner"], kind: ["Type"] });

export const showBifurcations = makeListPage("Bifurcations", "ListBifurcations",
  (page) => drawPoints(page.points), {
    study: ["Study"],
    kind: ["Kind"],
    state: ["Status", ["exact", "verified", "predicted", "observed", "unsupported"]],
  });
