// The small slices beside the large one.

import { byId, element, range } from "dom";
import { drawSlice } from "drawing";
import { flagsAt, frameAt, goTo, onChange, sliceCount, sliceName, state, unsureAt } from "state";
import { look } from "viewer";

const SIDE = 200; // pixels
let drawnFor = "";

const tile = (slice) =>
  element(
    "button",
    { onclick: () => goTo({ slice }), tabindex: -1, "aria-label": `Slice ${slice + 1}` },
    element("canvas", { width: SIDE, height: SIDE }),
    element("span"),
  );

function draw(changed) {
  const [group, { scan, frame }, { moment }] = [byId("slices"), frameAt(), state];
  if (group.children.length !== sliceCount()) group.replaceChildren(...range(sliceCount()).map(tile));
  const wanted = JSON.stringify([moment, look()]);
  [...group.children].forEach((button, slice) => {
    const [canvas, name] = button.children;
    button.setAttribute("aria-current", slice === state.slice);
    button.classList.toggle("flagged", flagsAt(slice, moment).length > 0);
    name.textContent = sliceName(slice) + (unsureAt(slice, moment).length ? " ?" : "");
    if (!scan) canvas.getContext("2d").reset();
    else if (changed.scans || wanted !== drawnFor) drawSlice(canvas, scan, frame, slice, look());
  });
  drawnFor = wanted;
  // What is under the pointer is in sight already, and must not move.
  if ("slice" in changed && !group.matches(":hover")) {
    group.scrollTop = group.children[state.slice].offsetTop - group.clientHeight / 2;
  }
}

export const startThumbnails = () => onChange(draw);
