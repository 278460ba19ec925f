// Setting a valve: a click on each of its two hinges, in one long-axis view.

import { dot, geometryOf } from "axes";
import { cohort } from "data";
import { byId, pointOf } from "dom";
import { note } from "messages";
import { mayEdit, send, unsaved } from "server";
import { change, frameAt, onChange, phaseOf, state } from "state";

const HINT = "Click the other hinge in the same view, or press Esc.";
const SAME_MM = 2;
let first = null; // the hinge that was clicked: its view's `number`, and its `point` in mm

const canvases = () => [...byId("axes").querySelectorAll("canvas")];

function cancel() {
  first = null;
  note();
  change({ gesture: null });
}

function click(event) {
  const number = canvases().indexOf(event.target);
  if (state.tool !== "valve" || number < 0 || event.button !== 0 || !frameAt().scan || !(first || mayEdit())) return;
  if (!phaseOf(state.moment)) return note("A valve is set at ED and at ES. Go there with D or S.");
  const { toCanvas, mm } = geometryOf(state.axes[number], event.target);
  const { x, y, z } = mm.transformPoint(pointOf(event, event.target, toCanvas));
  if (first?.number !== number) {
    first = { number, point: [x, y, z] };
    note(HINT);
    return change({ gesture: { hint: HINT, cancel } });
  }
  const points = [first.point, [x, y, z]];
  cancel();
  if (Math.hypot(...points[0].map((own, axis) => own - points[1][axis])) < SAME_MM) return; // it is taken back
  send({ kind: "valve", structure: state.structure, moment: state.moment, points, view: number });
}

/** The hinges that are not saved yet. */
function draw() {
  const here = ({ subject, edit }) => subject === state.subject && edit.moment === state.moment && "view" in edit;
  const waiting = unsaved.filter(here).map(({ edit }) => edit);
  if (first) waiting.push({ structure: state.structure, view: first.number, points: [first.point] });
  for (const { structure, view, points } of waiting) {
    const canvas = canvases()[view];
    const { toCanvas, mm } = geometryOf(state.axes[view], canvas);
    for (const [x, y, z] of points) {
      const point = toCanvas.multiply(mm.inverse()).transformPoint({ x, y, z });
      dot(canvas.getContext("2d"), cohort.colours[structure], point);
    }
  }
}

export function startValves() {
  onChange(draw);
  byId("axes").addEventListener("pointerdown", click);
}
