// The login form, and the routing of location.hash to a page.
import { callMethod, token } from "./api.js";
import {
  html, makeButton, makeCard, makeError, makeHint, makeLabel, setChildren, sleep,
} from "./dom.js";
import { showBifurcations, showDatasets, showResults, showStudies } from "./lists.js";
import { showQueue } from "./queue.js";
import { showResult } from "./result.js";
import { showStudy } from "./study.js";
import { showSubmitForm } from "./submit.js";

const PAGES = new Map([
  ["", showQueue],
  ["studies", showStudies],
  ["datasets", showDatasets],
  ["results", showResults],
  ["bifurcations", showBifurcations],
  ["submit", showSubmitForm],
  ["study", showStudy],
  ["result", showResult],
]);
const REFRESH_MS = 1000;

const [main, nav, account, alert] = ["main", "nav", "#account", "#alert"].map((selector) =>
  document.querySelector(selector));

function reportError(error) {
  if (error.code === "UNAUTHENTICATED") return logOut(error.message);
  alert.hidden = false;
  setChildren(alert, error.message);
}

// Discards the old page. A page is active while its root is in the document.
function replaceRoot() {
  alert.hidden = true;
  return setChildren(main, html("div", { class: "page" })).firstChild;
}

// Runs `refresh` now, then every REFRESH_MS while the document is visible.
async function startPolling(root, refresh) {
  let hasFailed = false;
  for (let isFirst = true; root.isConnected; isFirst = false) {
    try {
      if (isFirst || !document.hidden) await refresh();
      if (hasFailed) alert.hidden = true;
      hasFailed = false;
    } catch (error) {
      if (root.isConnected) reportError(error);
      hasFailed = true;
    }
    await sleep(REFRESH_MS);
  }
}

function logOut(reason) {
  token.remove();
  nav.hidden = true;
  setChildren(account);
  const input = html("input", { id: "token", type: "password", required: "" });
  const submit = (event) => {
    event.preventDefault();
    // A header value must be printable ASCII.
    token.set(input.value.replace(/[^!-~]/g, ""));
    return showPage();
  };
  const form = html("form", { submit, class: "login" }, makeCard("Log in",
    makeHint("An admin makes you a token with ", html("code", {}, "onset token create NAME"), "."),
    makeLabel("Token", input), makeError(reason), html("button", { class: "primary" }, "Log in")));
  setChildren(replaceRoot(), form);
  input.focus();
}

async function showPage() {
  if (token.get() === null) return logOut();
  const root = replaceRoot();
  const [, name = "", id] = location.hash.split("/");
  const server = await callMethod("GetServer").catch((error) => {
    // A token of role worker cannot log in.
    if (error.code === "PERMISSION_DENIED") error.code = "UNAUTHENTICATED";
    throw error;
  });
  nav.hidden = false;
  for (const tab of nav.children) tab.classList.toggle("here", tab.hash === `#/${name}`);
  setChildren(account, html("span", {}, `${server.user} · ${server.role}`),
    makeButton("Log out", () => logOut()));
  if (!PAGES.has(name)) throw new Error("There is no such page.");
  await PAGES.get(name)({ root, id, server,
    startPolling: (refresh) => startPolling(root, refresh) });
}

addEventListener("unhandledrejection", (event) => {
  reportError(event.reason);
  // An error status from the server is not a script error, so it is not logged.
  if (event.reason.code) event.preventDefault();
});
addEventListener("hashchange", showPage);
showPage();
