// A study's steps as a graph, each to the right of those that it reads from.
import { html, svg } from "./dom.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [184, 62, 44, 16];
const MAX_NAME_LENGTH = 18;

function layOutJobs(jobs) {
  const byId = new Map(jobs.map((job) => [job.id, job]));
  const nodes = new Map();
  const rowCounts = [];
  function layOutJob(job) {
    if (!nodes.has(job.id)) {
      const sources = job.after.filter((id) => byId.has(id)).map((id) => layOutJob(byId.get(id)));
      const column = Math.max(0, ...sources.map((source) => source.column + 1));
      const rowIndex = rowCounts[column] ?? 0;
      rowCounts[column] = rowIndex + 1;
      const [x, y] = [1 + column * (WIDTH + GAP_X), 1 + rowIndex * (HEIGHT + GAP_Y)];
      nodes.set(job.id, { job, sources, column, x, y });
    }
    return nodes.get(job.id);
  }
  return jobs.map(layOutJob);
}

function drawEdge(from, to) {
  const [x, start, end] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
  // An edge that spans columns runs in the gap below the nodes between.
  const gapY = Math.max(from.y, to.y) + HEIGHT + GAP_Y / 2;
  const formatCurve = (x0, y0, y1) =>
    `C${x0 + GAP_X / 2} ${y0} ${x0 + GAP_X / 2} ${y1} ${x0 + GAP_X} ${y1}`;
  const segments = to.column === from.column + 1
    ? formatCurve(x, start, end)
    : `${formatCurve(x, start, gapY)}H${to.x - GAP_X}${formatCurve(to.x - GAP_X, gapY, end)}`;
  return svg("path", { d: `M${x} ${start}${segments}m-7 -4l7 4l-7 4` });
}

function drawNode({ job, x, y }) {
  const letters = [...job.name];
  const name = letters.slice(0, MAX_NAME_LENGTH).join("") +
    (letters.length > MAX_NAME_LENGTH ? "…" : "");
  const bar = { x: 12, y: HEIGHT - 13, height: 4, rx: 2 };
  const href = job.state === "done" && `#/result/${job.result}`;
  return svg("a", { href, "data-state": job.state, transform: `translate(${x} ${y})` },
    svg("title", {}, job.name),
    svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("text", { class: "name", x: 12, y: 21 }, name),
    svg("text", { x: 12, y: 39 }, `${job.kind} · ${job.reused ? "reused" : job.state}`),
    svg("rect", { class: "track", ...bar, width: WIDTH - 24 }),
    svg("rect", { class: "bar", ...bar, width: (WIDTH - 24) * job.progress }));
}

export function drawGraph(jobs) {
  const steps = layOutJobs(jobs);
  const width = Math.max(0, ...steps.map((step) => step.x)) + WIDTH + 1;
  const height = Math.max(0, ...steps.map((step) => step.y)) + HEIGHT + GAP_Y;
  const edges = steps.map((step) => step.sources.map((source) => drawEdge(source, step)));
  return html("div", { class: "scroll" },
    svg("svg", { class: "graph", width, height }, edges, steps.map(drawNode)));
}
