// A result's findings, as `onset run` prints it.
import { formatNumber, html, makeBadge, makeHint, makeTable } from "./dom.js";

const MAX_ROWS = 200;

export const formatQuantities = (list) =>
  list.map(({ name, value }) => `${name} = ${formatNumber(value)}`).join(", ");

export const pointColumns = [
  ["Kind", (point) => point.kind.replaceAll("_", " ")],
  ["Parameters", (point) => formatQuantities(point.parameters)],
  ["Interval", ({ status, low, high }) =>
    status !== "exact" && `${formatNumber(low)} to ${formatNumber(high)}`],
  ["Status", (point) => [makeBadge(point.status), point.in_gap && [" ", makeBadge("in a gap")]]],
  ["Remark", (point) => point.remark],
];

function formatCell(cell = {}) {
  if ("number" in cell) return formatNumber(cell.number);
  return "flag" in cell ? String(cell.flag) : cell.text;
}

const drawFirstRows = (rows, columns) => [
  html("div", { class: "long" }, makeTable(rows.slice(0, MAX_ROWS), columns, "It has no rows.")),
  rows.length > MAX_ROWS && makeHint(`The first ${MAX_ROWS} of ${rows.length} rows.`),
];

export const makeCellTable = ({ columns, rows }) =>
  drawFirstRows(rows, columns.map((name, i) => [name, ({ cells }) => formatCell(cells[i])]));

export function drawFindings(result) {
  const points = result.points.filter((point) => point.status !== "unsupported");
  return [
    result.answers.map((answer) => html("p", {}, html("strong", {}, answer))),
    points.length > 0 && drawFirstRows(points, pointColumns),
    result.tables.filter((t) => t.finding).map((t) => [html("h3", {}, t.name), makeCellTable(t)]),
    result.notes.map((note) => html("p", { class: "note" }, note)),
  ].flat().filter(Boolean);
}
