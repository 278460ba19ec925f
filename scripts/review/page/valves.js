// The valves: their hinges are clicked or dragged in the long-axis views, and listed beneath them.

import { canvases, dot, geometryOf, offViewMm } from "axes";
import { cohort, swatch } from "data";
import { byId, element, pointOf } from "dom";
import { note } from "messages";
import { inHeadline } from "panel";
import { mayEdit, send, unsavedOf } from "server";
import { change, frameAt, frameName, goTo, onChange, phaseOf, state } from "state";

const HINTS = {
  second: "Click the other hinge in the same view, or press Esc.",
  drag: "Let go to save the hinge, or press Esc.",
};
const MEASURED = ["mapse_mm", "tapse_mm"];
const SAME_MM = 2;
const STILL = 3; // screen pixels: a shorter drag is a click
const REACH = { mouse: 8, pen: 12, touch: 20 }; // screen pixels, within which a hinge is taken hold of
let first = null; // a hinge that waits for the other: its view's `number`, and its `point` in mm
let pressed = null; // the pointer's `down` event, its view's `number`, any `hinge` under it, and the `point` of a drag

const isHere = (valve) => valve.structure === state.structure && valve.moment === state.moment;
const waiting = () => unsavedOf(state.subject).flatMap(({ edit }) => (edit.kind === "valve" ? edit : []));

/** Those of the chosen valve in this frame, as they will be once all is saved. */
const hinges = () => [...state.subject.valves, ...waiting()].findLast(isHere)?.points ?? [];

/** A hinge belongs to the view that it was clicked in, which is the nearest. */
function isInView(point, number) {
  const offMm = state.axes.map((view) => offViewMm(view, point));
  return offMm[number] < Math.min(SAME_MM, Math.min(...offMm) + 0.1);
}

function inMm(event, number) {
  const { toCanvas, mm } = geometryOf(state.axes[number], canvases()[number]);
  const { x, y, z } = mm.transformPoint(pointOf(event, canvases()[number], toCanvas));
  return [x, y, z];
}

function onCanvas([x, y, z], number) {
  const { toCanvas, mm } = geometryOf(state.axes[number], canvases()[number]);
  return toCanvas.multiply(mm.inverse()).transformPoint({ x, y, z });
}

function begin(hint) {
  note(hint);
  change({ gesture: { hint, cancel } });
}

function cancel() {
  first = pressed = null;
  note();
  change({ gesture: null });
}

const save = (points) => send({ kind: "valve", structure: state.structure, moment: state.moment, points });

/** A pair takes the place of that view's hinges, and joins those of the other views. */
function place(point, number) {
  if (first?.number !== number) {
    first = { number, point };
    return begin(HINTS.second);
  }
  const other = first.point;
  cancel();
  const takenBack = Math.hypot(...point.map((mm, axis) => mm - other[axis])) < SAME_MM;
  if (!takenBack) save([...hinges().filter((hinge) => !isInView(hinge, number)), other, point]);
}

function press(event) {
  const number = canvases().indexOf(event.target);
  if (state.tool !== "valve" || number < 0 || event.button !== 0 || !frameAt().scan || !(first || mayEdit())) return;
  if (!phaseOf(state.moment)) return note("A valve is set at ED and at ES. Go there with D or S.");
  const pointer = pointOf(event, event.target, new DOMMatrix());
  const isUnder = (hinge) => {
    const { x, y } = onCanvas(hinge, number);
    const away = Math.hypot(x - pointer.x, y - pointer.y) / devicePixelRatio;
    return isInView(hinge, number) && away < REACH[event.pointerType];
  };
  pressed = { down: event, number, hinge: first ? -1 : hinges().findIndex(isUnder) };
  event.target.setPointerCapture(event.pointerId);
}

const hasMoved = (event) => Math.hypot(event.x - pressed.down.x, event.y - pressed.down.y) > STILL;

function move(event) {
  if (pressed?.down.pointerId !== event.pointerId || pressed.hinge < 0 || !(pressed.point || hasMoved(event))) return;
  pressed.point = inMm(event, pressed.number);
  begin(HINTS.drag);
}

/** A finger that scrolls the page never gets here: the browser cancels its pointer. */
function release(event) {
  if (pressed?.down.pointerId !== event.pointerId) return;
  const { down, number, hinge, point } = pressed;
  pressed = null;
  if (!point) return place(inMm(down, number), number);
  cancel();
  save(hinges().with(hinge, point));
}

/** The hinges that are not saved yet. */
function drawWaiting() {
  if (state.tool !== "valve") return;
  const points = [...(waiting().findLast(isHere)?.points ?? []), first?.point, pressed?.point].filter(Boolean);
  canvases().forEach((canvas, number) => {
    for (const point of points.filter((own) => isInView(own, number))) {
      dot(canvas.getContext("2d"), "white", onCanvas(point, number));
    }
  });
}

function listed({ structure, moment }) {
  const words = `${structure} valve, ${frameName(moment)}`;
  // The next valve takes this one's place, so the second half of a double click must not clear it.
  const clear = (event) => event.detail < 2 && mayEdit() && send({ kind: "valve", structure, moment, points: null });
  const go = { "aria-label": words, onclick: () => goTo({ moment }) };
  return element(
    "span",
    { class: "chip" },
    element("button", go, swatch(structure), `${structure} ${phaseOf(moment) ?? frameName(moment)}`),
    element("button", { class: "editing", "aria-label": `Clear ${words}`, onclick: clear }, "✕"),
  );
}

/** Every valve that was set, in whichever frame, and what they measure. */
function showValves({ subject }) {
  if (!subject) return;
  const [{ values }, set] = [subject, subject.valves.filter(({ points }) => points)];
  const measured = cohort.measurements.filter(({ column }) => MEASURED.includes(column) && column in values);
  const maySet = cohort.editable && state.axes.length > 0 && subject.beats;
  for (const button of byId("valve-bar").querySelectorAll("[data-tool]")) button.hidden = !maySet;
  byId("valve-bar").hidden = !maySet && !set.length;
  byId("valves").replaceChildren(...measured.map(inHeadline), ...set.map(listed));
}

export function startValves() {
  onChange(showValves);
  onChange(drawWaiting);
  const views = byId("axes");
  views.addEventListener("pointerdown", press);
  views.addEventListener("pointermove", move);
  views.addEventListener("pointerup", release);
  views.addEventListener("pointercancel", () => (pressed?.point ? cancel() : (pressed = null)));
  views.addEventListener("touchstart", (event) => pressed?.hinge >= 0 && event.preventDefault(), { passive: false });
}
