// Submitting a study file's text.
import { callMethod } from "./api.js";
import {
  html, makeButton, makeCard, makeError, makeHeading, makeHint, makeLabel, makeRow, setChildren,
} from "./dom.js";

const EXAMPLE = `name = "oscillator"

[system.rates]
equations = { u = "A - (B + 1)*u + u^2*v", v = "B*u - u^2*v" }
parameters = { A = 2, B = 1 }

[bifurcations.diagram]
from = "rates"
vary = { B = [1, 8] }
`;

export function showSubmitForm({ root }) {
  const saveDraft = () => sessionStorage.setItem("draft", text.value);
  const text = html("textarea",
    { id: "study", spellcheck: "false", "aria-label": "study", input: saveDraft });
  text.value = sessionStorage.getItem("draft") ?? EXAMPLE;
  const openFile = async ({ target }) => {
    if (target.files.length > 0) text.value = await target.files[0].text();
    saveDraft();
  };
  const errorView = html("div", { class: "live" });
  async function submit({ target }) {
    target.disabled = true;
    try {
      location.hash = `#/study/${(await callMethod("Submit", { toml: text.value })).id}`;
    } catch (error) {
      setChildren(errorView, makeError(error.message));
      target.disabled = false;
    }
  }
  setChildren(root, makeHeading("Submit a study"), makeCard("",
    makeHint("To study recordings, store them with ",
      html("code", {}, "onset import FILE --name NAME"),
      " and write ", html("code", {}, 'from = "NAME/data"'), "."),
    text, errorView,
    makeRow(makeLabel("Open a file",
      html("input", { type: "file", accept: ".toml", change: openFile })),
      makeButton("Submit", submit, "end primary"))));
}
