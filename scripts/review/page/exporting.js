// One subject on paper, and as a file of its own.

import { blankPage, cohort } from "data";
import { byId, element, range } from "dom";
import { drawScale, drawSlice, write } from "drawing";
import { filesOf, loadFile } from "files";
import { note } from "messages";
import { isCurrent, saveAll } from "server";
import { frameAt, frameName, sharesAt, sliceCount, sliceName, state } from "state";
import { colourKey, look } from "viewer";

const SIDE = 360; // pixels
const ROOM = 1.6; // the width over the height of what a page has left for the slices

/** Every slice of the frames that are measured, as large as they fit on the one page. */
function fillSheets() {
  if (!state.subject) return;
  const moments = [state.subject.ed, state.subject.es].filter((moment) => moment !== null);
  const rowsFor = (across) => moments.length * Math.ceil(sliceCount() / across);
  const size = (across) => Math.min(ROOM / across, 1 / rowsFor(across));
  const across = range(sliceCount()).reduce((best, n) => (size(n + 1) >= size(best) ? n + 1 : best), 1);
  const style = `--across: ${across}; --rows: ${rowsFor(across)}`;
  const sheet = (moment) => {
    const { scan, frame } = frameAt(moment);
    const tiles = range(scan?.shape[1] ?? 0).map((slice) => {
      const canvas = element("canvas", { width: SIDE, height: SIDE });
      const context = drawSlice(canvas, scan, frame, slice, { ...look(), contours: true, uncertainty: false });
      context.font = `${SIDE / 11}px system-ui, sans-serif`;
      write(context, sliceName(slice), SIDE / 30, SIDE / 10);
      sharesAt(slice, moment).forEach((words, n) => write(context, words, SIDE / 30, SIDE * (0.96 - 0.11 * n)));
      if (!slice) drawScale(context, scan, state.field, SIDE / 14);
      return canvas;
    });
    return [element("h2", {}, frameName(moment)), element("div", { style }, tiles)];
  };
  byId("sheets").replaceChildren(...moments.flatMap(sheet));
  byId("paper-key").replaceChildren(...colourKey());
}

/** The page as it was before anything was drawn on it, with this subject and its views as all its data. */
async function save() {
  const { subject } = state;
  const files = Object.fromEntries(await Promise.all(filesOf(subject).map(async (x) => [x, await loadFile(x)])));
  const page = blankPage.cloneNode(true);
  const faults = cohort.faults.filter((fault) => fault.subject === subject.name);
  const data = { ...cohort, editable: false, faults, links: [], subjects: [subject], files };
  page.querySelector("#data").textContent = JSON.stringify(data).replaceAll("<", "\\u003c");
  const href = URL.createObjectURL(new Blob([`<!doctype html>\n${page.outerHTML}`], { type: "text/html" }));
  element("a", { href, download: `${subject.name}.html` }).click();
  URL.revokeObjectURL(href);
}

/** What leaves the page has every edit in it, and its pictures. */
const onceSaved = (action) => async () => {
  const { subject } = state;
  await saveAll();
  if (state.subject === subject && isCurrent() && !state.scans.includes(null)) action();
  else note("Nothing was written, as this subject is not shown as it is stored.");
};

export function startExporting() {
  addEventListener("beforeprint", fillSheets);
  byId("print").onclick = onceSaved(print);
  byId("save").onclick = onceSaved(save);
}
