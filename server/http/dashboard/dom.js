// DOM construction. A string only ever becomes a text node or an attribute's value.

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

// Replaces an element's children. Lists are flattened; false, "" and undefined are left out.
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// An attribute whose value is a function listens for the event of that name.
export const html = (tag, attributes = {}, ...children) =>
  fillElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// An element that is redrawn only when its data change, which preserves selection and focus.
export function makeLiveView(draw) {
  const element = html("div", { class: "live" });
  let lastJson;
  element.update = (data) => {
    const json = JSON.stringify(data);
    if (json !== lastJson) setChildren(element, draw(data));
    lastJson = json;
  };
  return element;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const makeHeading = (title, ...extras) =>
  html("div", { class: "heading" }, html("h1", {}, title), extras);

export const makeCard = (title, ...children) =>
  html("section", { class: "card" }, title && html("h2", {}, title), children);

export const makeRow = (...children) => html("div", { class: "row" }, children);
export const makeHint = (...children) => html("p", { class: "muted" }, children);
export const makeError = (text) => text && html("p", { class: "error" }, text);
export const makeLink = (page, id, text) => html("a", { href: `#/${page}/${id}` }, text);
export const makeBadge = (state) => html("span", { class: "badge", "data-state": state }, state);
export const makeProgress = (value) => html("progress", { value, "aria-label": "progress" });
export const makeButton = (text, click, style) => html("button", { click, class: style }, text);
export const makeLabel = (text, ...controls) => html("label", {}, html("span", {}, text), controls);

// Mutually exclusive buttons. names[0] is selected initially.
export function makeTabs(names, choose) {
  const selectTab = (chosen) => {
    buttons.forEach((tab, i) => tab.setAttribute("aria-pressed", names[i] === chosen));
    return choose(chosen);
  };
  const buttons = names.map((name) => makeButton(name, () => selectTab(name)));
  selectTab(names[0]);
  return html("div", { class: "tabs" }, buttons);
}

// `columns` is a list of [heading, function of an item].
export function makeTable(items, columns, empty = "Nothing yet.") {
  if (items.length === 0) return makeHint(empty);
  const head = html("tr", {}, columns.map(([name]) => html("th", { scope: "col" }, name)));
  const rows = items.map((item) =>
    html("tr", {}, columns.map(([, cell]) => html("td", {}, cell(item)))));
  const element = html("table", {}, html("thead", {}, head), html("tbody", {}, rows));
  return html("div", { class: "scroll" }, element);
}

// JSON has "NaN" and 64-bit integers as strings.
export function formatNumber(value) {
  const rounded = Number(Number(value).toPrecision(6));
  if (Number.isInteger(Number(value))) return String(value);
  return Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

export const makeNoWrap = (text) => html("span", { class: "unbroken" }, text);

export const makeDate = (seconds) =>
  makeNoWrap(new Date(seconds * 1000).toLocaleString([],
    { dateStyle: "medium", timeStyle: "short" }));

export function formatDuration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function formatBytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Number(count))) / 3));
  return `${Number((count / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
