// A figure that the server draws.
import { fetchResultFile } from "./api.js";
import { html, makeError, setChildren } from "./dom.js";

// `draw(query)` resolves when the newest query is displayed. One request is in flight at a time, so
// a slider skips the frames that it has already passed.
export function makeFigure() {
  const element = html("figure", { "aria-busy": true });
  let pendingQuery;
  let drawing = Promise.resolve();
  async function drawPending() {
    if (!pendingQuery) return;
    const query = pendingQuery;
    pendingQuery = undefined;
    try {
      const src = URL.createObjectURL(await (await fetchResultFile("figure.svg", query)).blob());
      const image = html("img", { src, alt: `${query.figure} of result ${query.ref}` });
      await image.decode();
      URL.revokeObjectURL(element.querySelector("img")?.src);
      setChildren(element, image);
    } catch (error) {
      setChildren(element, makeError(error.message));
    }
    element.removeAttribute("aria-busy");
  }
  element.draw = (query) => {
    pendingQuery = { ...query };
    return (drawing = drawing.then(drawPending));
  };
  return element;
}
