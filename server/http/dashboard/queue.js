// The server's load, jobs and workers.
import { callMethod } from "./api.js";
import {
  formatBytes, html, makeBadge, makeCard, makeHeading, makeLink, makeLiveView, makeProgress,
  makeTable, setChildren,
} from "./dom.js";
import { drawStudies } from "./lists.js";

const makeTile = (label, value) =>
  html("div", { class: "card tile" }, html("strong", {}, value), html("span", {}, label));

const drawLoad = (server) => [
  makeHeading("Queue", server.draining && makeBadge("draining")),
  html("div", { class: "tiles" },
    makeTile("workers", server.workers),
    makeTile("tasks running", server.running_tasks),
    makeTile("tasks queued", server.queued_tasks),
    makeTile("tasks finished", server.finished_tasks),
    makeTile(`stored, ${formatBytes(server.free_bytes)} free`, formatBytes(server.store_bytes))),
];

const drawJobs = (jobs) => makeTable(jobs, [
  ["Step", (job) => makeLink("study", job.study, job.name)],
  ["Kind", (job) => job.kind],
  ["State", (job) => makeBadge(job.state)],
  ["Progress", (job) => makeProgress(job.progress)],
], "Nothing is running or queued.");

const drawWorkers = (workers) => makeTable(workers, [
  ["Worker", (worker) => worker.id],
  ["Host", (worker) => worker.host + (worker.allocation && ` (Slurm ${worker.allocation})`)],
  ["State", (worker) => makeBadge(worker.state)],
  ["Tasks done", (worker) => worker.tasks_done],
], "No worker is connected.");

export function showQueue({ root, startPolling }) {
  const [load, jobs, workers, studies] =
    [drawLoad, drawJobs, drawWorkers, drawStudies].map(makeLiveView);
  setChildren(root, load,
    html("div", { class: "pair" }, makeCard("Steps", jobs), makeCard("Workers", workers)),
    makeCard("Recent studies", studies));
  startPolling(async () => {
    const [server, running, queued, connected, recent] = await Promise.all([
      callMethod("GetServer"),
      callMethod("ListJobs", { state: "running" }),
      callMethod("ListJobs", { state: "queued" }),
      callMethod("ListWorkers"),
      callMethod("ListStudies", { page_size: 10 }),
    ]);
    load.update(server);
    jobs.update([...running.jobs, ...queued.jobs]);
    workers.update(connected.workers);
    studies.update(recent.studies);
  });
}
