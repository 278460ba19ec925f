// One subject on paper, and as a file of its own.

import { drawView, viewName } from "axes";
import { blankPage, cohort } from "data";
import { byId, element, range } from "dom";
import { drawScale, drawSlice, write } from "drawing";
import { filesOf, loadFile } from "files";
import { warn } from "messages";
import { isCurrent, saveAll, unsavedOf } from "server";
import { frameAt, frameName, sliceCount, sliceName, state, unsureAt } from "state";
import { colourKey, look } from "viewer";

const SIDE = 360; // pixels

function tile(words, draw) {
  const canvas = element("canvas", { width: SIDE, height: SIDE });
  const context = canvas.getContext("2d");
  draw(canvas);
  context.font = `${SIDE / 11}px system-ui, sans-serif`;
  write(context, words, SIDE / 30, SIDE / 10);
  return canvas;
}

function tilesOf(moment) {
  const { scan, frame } = frameAt(moment);
  if (!scan) return [];
  const slices = range(scan.shape[1]).map((slice) =>
    tile([sliceName(slice), ...unsureAt(slice, moment).map((name) => `${name}?`)].join(" "), (canvas) => {
      const context = drawSlice(canvas, scan, frame, slice, { ...look(), contours: true, uncertainty: false });
      if (!slice) drawScale(context, scan, state.field, SIDE / 14);
    }),
  );
  const view = (own, number) => tile(viewName(own), (canvas) => drawView(canvas, number, moment, { contours: true }));
  return [...slices, ...state.axes.map(view)];
}

/** Every slice and long-axis view of the frames that are measured, as large as they fit on the one page. */
function fillSheets() {
  if (!state.subject) return;
  const moments = [state.subject.ed, state.subject.es].filter((moment) => moment !== null);
  const count = sliceCount() + state.axes.length;
  // Only the printer's layout knows the room that is left, so it gets the size for each number of tiles in a row.
  const size = (across) => `min(100cqw / ${across}, (100cqh - 10mm) / ${moments.length * Math.ceil(count / across)})`;
  const style = `--tile: max(${range(count).map((n) => size(n + 1))})`;
  const sheet = (moment) => [element("h2", {}, frameName(moment)), element("div", { style }, tilesOf(moment))];
  byId("sheets").replaceChildren(...moments.flatMap(sheet));
  byId("paper-key").replaceChildren(...colourKey());
}

/** The page as it was before anything was drawn on it, with this subject and its views as all its data. */
async function save() {
  const { subject } = state;
  const files = Object.fromEntries(await Promise.all(filesOf(subject).map(async (x) => [x, await loadFile(x)])));
  const page = blankPage.cloneNode(true);
  const faults = cohort.faults
    .filter((fault) => fault.subject === subject.name)
    .map((x) => ({ ...x, text: x.brief }));
  const alone = { ...subject, changes: null };
  const data = { ...cohort, editable: false, server: null, faults, links: [], subjects: [alone], files };
  page.querySelector("#data").textContent = JSON.stringify(data).replaceAll("<", "\\u003c");
  const href = URL.createObjectURL(new Blob([`<!doctype html>\n${page.outerHTML}`], { type: "text/html" }));
  element("a", { href, download: `${subject.name}.html` }).click();
  URL.revokeObjectURL(href);
}

/** What leaves the page has every edit in it, and its pictures. */
const onceSaved = (action) => async () => {
  const { subject } = state;
  await saveAll();
  const isStored = state.subject === subject && isCurrent() && !unsavedOf(subject).length;
  if (isStored && !state.scans.includes(null)) action();
  else warn("Nothing was written, as this subject is not shown as it is stored.");
};

export function startExporting() {
  addEventListener("beforeprint", fillSheets);
  byId("print").onclick = onceSaved(print);
  byId("save").onclick = onceSaved(save);
}
