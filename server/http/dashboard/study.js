// One study: its graph, its steps' findings and figures, and its log.
import { callMethod, collectStream, fetchResultFile } from "./api.js";
import {
  formatDuration, html, makeBadge, makeButton, makeCard, makeDate, makeError, makeHeading, makeHint,
  makeLink, makeLiveView, makeProgress, makeTable, setChildren,
} from "./dom.js";
import { makeFigure } from "./figure.js";
import { drawFindings } from "./findings.js";
import { drawGraph } from "./graph.js";

const MAX_EVENTS = 2000;

const drawJobs = (jobs) => makeTable(jobs, [
  ["Step", (job) => (job.state === "done" ? makeLink("result", job.result, job.name) : job.name)],
  ["Kind", (job) => job.kind],
  ["State", (job) => makeBadge(job.state)],
  ["Progress", (job) => makeProgress(job.progress)],
  ["Worker time", (job) => (job.reused ? "reused" : formatDuration(job.worker_seconds))],
  ["Outcome", (job) => job.error || job.summary],
]);

const drawEvent = (event) => html("li", {},
  html("time", {}, new Date(event.time * 1000).toLocaleTimeString()),
  html("b", {}, event.step || "study"),
  html("span", {}, [event.kind !== "log" && event.kind, event.text].filter(Boolean).join(": ")));

async function fillOutcome(element, job) {
  const ref = job.result;
  const [result, contents] = await Promise.all([
    callMethod("GetResult", { ref }),
    fetchResultFile("contents.json", { ref }).then((response) => response.json()),
  ]);
  const found = drawFindings(result);
  const image = contents.figures.length > 0 && makeFigure();
  if (!image && found.length === 0) return;
  setChildren(element, makeCard(makeLink("result", ref, job.name), makeHint(result.summary),
    html("div", { class: "outcome" }, image, found.length > 0 && html("div", {}, found))));
  if (image) await image.draw({ ref, figure: contents.figures[0] });
}

export async function showStudy({ root, id, server, startPolling }) {
  const ref = (await callMethod("GetStudy", { ref: decodeURIComponent(id) })).id;
  const makeAction = (method) => async () => updateStudy(await callMethod(method, { ref }));
  const title = makeLiveView((study) => {
    const { role, user } = server;
    const canControl = role === "admin" || (role === "member" && user === study.owner);
    const isStopped = study.finished > 0 && study.state !== "done";
    return [
      makeHeading(study.name, makeBadge(study.state),
        canControl && study.finished === 0 &&
          makeButton("Cancel", makeAction("CancelStudy"), "end danger"),
        canControl && isStopped && makeButton("Retry", makeAction("RetryStudy"), "end")),
      makeHint(`Study ${study.id} of ${study.owner}, seed ${study.seed}, submitted `,
        makeDate(study.created),
        study.finished > 0 && `, took ${formatDuration(study.finished - study.created)}`),
      makeError(study.error),
    ];
  });
  const [diagram, jobs] = [drawGraph, drawJobs].map(makeLiveView);
  const outcomes = html("div", { class: "live" });
  const log = html("ol", { class: "log", id: "log" });
  setChildren(root, title, makeCard("", diagram, jobs), outcomes, makeCard("Log", log));

  const filled = new Set();
  function updateStudy({ jobs: all, ...study }) {
    const steps = all.filter((job) => job.parent === "0");
    title.update(study);
    diagram.update(steps);
    jobs.update(all);
    for (const job of steps.filter(({ state, id }) => state === "done" && !filled.has(id))) {
      filled.add(job.id);
      // The last step is the study's goal, so it is shown first.
      outcomes.prepend(html("div", { class: "live" }));
      fillOutcome(outcomes.firstChild, job);
    }
  }

  let cursor = 0;
  startPolling(async () => {
    updateStudy(await callMethod("GetStudy", { ref }));
    const events = await collectStream("WatchEvents", { ref, cursor });
    if (events.length === 0) return;
    cursor = events.at(-1).cursor;
    setChildren(log,
      [...log.children, ...events.slice(-MAX_EVENTS).map(drawEvent)].slice(-MAX_EVENTS));
    log.scrollTop = log.scrollHeight;
  });
}
