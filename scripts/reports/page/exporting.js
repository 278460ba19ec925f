// One subject on paper, and as a file of its own.

import { blankPage, cohort, loadFile } from "data";
import { byId, element } from "dom";
import { drawScale, drawSlice, write } from "drawing";
import { frameAt, frameName, sharesAt, sliceCount, sliceName, state } from "state";
import { look } from "viewer";

const SIDE = 360; // pixels

/** Every slice of the frames that are measured, in rows that fit on the one page. */
function fillSheets() {
  if (!state.subject) return;
  const moments = [state.subject.ed, state.subject.es].filter((moment) => moment !== null);
  const rows = Math.max(1, Math.ceil(Math.sqrt(sliceCount() / 9)));
  const style = `--across: ${Math.max(4, Math.ceil(sliceCount() / rows))}; --rows: ${rows * moments.length}`;
  const sheet = (moment) => {
    const { scan, frame } = frameAt(moment);
    const tiles = Array.from({ length: scan?.shape[1] ?? 0 }, (_, slice) => {
      const canvas = element("canvas", { width: SIDE, height: SIDE });
      const context = drawSlice(canvas, scan, frame, slice, { ...look(), contours: true, uncertainty: false });
      context.font = `${SIDE / 11}px system-ui, sans-serif`;
      write(context, sliceName(slice), SIDE / 30, SIDE / 10);
      sharesAt(slice, moment).forEach((words, n) => write(context, words, SIDE / 30, SIDE * (0.96 - 0.1 * n)));
      if (!slice) drawScale(context, scan, state.field, SIDE / 20);
      return canvas;
    });
    return [element("h2", {}, frameName(moment)), element("div", { style }, tiles)];
  };
  byId("sheets").replaceChildren(...moments.flatMap(sheet));
}

/** The page as it was before anything was drawn on it, with this subject and its views as all its data. */
async function save() {
  const { subject } = state;
  const names = subject.scans.flatMap((scan) => [scan.images, scan.masks]);
  const files = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await loadFile(name)])));
  const page = blankPage.cloneNode(true);
  const data = { ...cohort, editable: false, faults: [], subjects: [subject], files };
  page.querySelector("#data").textContent = JSON.stringify(data).replaceAll("<", "\\u003c");
  const href = URL.createObjectURL(new Blob([`<!doctype html>\n${page.outerHTML}`], { type: "text/html" }));
  element("a", { href, download: `${subject.name}.html` }).click();
  URL.revokeObjectURL(href);
}

export function startExporting() {
  addEventListener("beforeprint", fillSheets);
  byId("print").onclick = () => print();
  byId("save").onclick = save;
}
