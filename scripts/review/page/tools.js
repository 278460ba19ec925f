// What the pointer does: move, trace, brush, erase, or set a valve.

import { byId } from "dom";
import { hint } from "messages";
import { change, frameAt, onChange, phaseOf, state } from "state";

const BORDERS = { LV: "the LV's endocardium", MYO: "the LV's epicardium", RV: "the RV's endocardium" };
const VALVES = { LV: "mitral", RV: "tricuspid" };
const WHEEL = "The wheel steps through the slices.";
const IN_AXES = "Click a long-axis view to go to that slice. Its dots are the contours, and should lie on its borders.";
const HINTS = {
  move: () => `Drag to move, or with the right button for window and level. ${state.axes.length ? IN_AXES : WHEEL}`,
  trace: (name) => `Drag around ${BORDERS[name] ?? name}, or click points along it. It replaces ${name} in this slice.`,
  brush: (name) => `Drag to add to ${name}. [ and ] change the size.`,
  erase: () => "Drag to erase any structure. [ and ] change the size.",
  valve: (name) => `Click both hinges of the ${VALVES[name]} valve at ED and ES, in one view or more. Drag to adjust.`,
};

export function chooseTool(tool, structure = null) {
  const toPhase = tool === "valve" && !phaseOf(state.moment) ? { moment: state.subject.ed ?? state.subject.es } : {};
  change({ tool, structure, ...(tool === "move" ? {} : { playing: false }), ...toPhase });
  hint(HINTS[tool](structure));
}

const buttons = () => [...byId("subject").querySelectorAll("[data-tool]")];
const isChosen = ({ dataset: own }) => own.tool === state.tool && (!own.structure || own.structure === state.structure);

/** The tool with the structure that is tinted, or if it is chosen already, with the next. */
export function cycleTool(tool) {
  const own = buttons().filter((button) => button.dataset.tool === tool && button.checkVisibility());
  const tinted = state.tool !== tool && own.find((button) => button.dataset.structure === state.structure);
  (tinted || own[(own.findIndex(isChosen) + 1) % own.length])?.click();
}

/** The brush's sizes suit the scan's pixels, which may be a mouse's. */
function showSize() {
  const [size, { scan }] = [byId("size"), frameAt()];
  if (!scan) return;
  const step = scan.pixel_mm[1] < 0.5 ? 0.1 : 1;
  if (Number(size.step) !== step) Object.assign(size, { step, min: step, max: 30 * step, value: 5 * step });
  byId("size-name").textContent = scan.sized ? `${size.value} mm` : `${Math.round(size.value / scan.pixel_mm[1])} px`;
}

export function startTools() {
  onChange(showSize);
  onChange(() => buttons().forEach((button) => button.setAttribute("aria-pressed", isChosen(button))));
  byId("size").oninput = () => change();
  byId("subject").addEventListener("click", ({ target }) => {
    if (target.dataset.tool) chooseTool(target.dataset.tool, target.dataset.structure);
  });
}
