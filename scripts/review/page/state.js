// What is being looked at. Whoever changes it calls `change`, and each part of the page draws itself again.

import { note } from "messages";

export const state = {
  subject: null,
  opening: false, // another subject is about to take its place
  scans: [], // the subject's, loaded
  axes: [], // its long-axis views, loaded
  moment: 0, // in its timeline
  slice: 0,
  playing: false,
  comparing: false, // another visit stands beside it
  enlarged: null, // the number of a long-axis view that is shown alone
  field: null, // a square around the structures
  pan: { x: 0, y: 0 }, // of the large slice, in mm
  tool: "move", // or trace, brush, erase, valve
  structure: null, // that the tool draws, or that a flag points to. It is tinted
  gesture: null, // a stroke, contour or valve that is begun: its `hint`, and how to `cancel` or `finish` it
};
const listeners = [];

export const onChange = (listener) => listeners.push(listener);

export function change(values = {}) {
  Object.assign(state, values);
  if (state.subject) for (const listener of listeners) listener(values);
}

/** While something is being drawn, nothing else happens. So it ends where it began, and as it looked. */
export function isDrawing() {
  if (state.gesture) note(`Finish this first. ${state.gesture.hint}`);
  return Boolean(state.gesture);
}

/** To a `slice`, a `moment` or both. A flag's `structure` is tinted, unless a tool has one of its own. */
export function goTo({ slice = state.slice, moment, structure }) {
  if (isDrawing()) return;
  const marked = structure !== undefined && state.tool === "move" ? { structure } : {};
  change({ slice, ...(moment == null ? {} : { moment, playing: false }), ...marked });
}

/** The scan and its frame at a place in the timeline. */
export function frameAt(moment = state.moment) {
  const [number, frame] = state.subject.timeline[moment];
  return { scan: state.scans[number], frame };
}

export const sliceCount = () => state.subject.slices;

export function phaseOf(moment, { ed, es, beats } = state.subject) {
  return (beats && { [ed]: "ED", [es]: "ES" }[moment]) || null;
}

export function frameName(moment = state.moment, subject = state.subject) {
  const [number, phase] = [subject.timeline[moment][2], phaseOf(moment, subject)];
  return `Frame ${Number.isInteger(number) ? number : moment + 1}${phase ? ` (${phase})` : ""}`;
}

export function sliceName(slice, { baseFirst, slices } = state.subject) {
  const [first, last] = baseFirst ? ["base", "apex"] : ["apex", "base"];
  const ends = baseFirst === null ? {} : { 0: first, [slices - 1]: last };
  return [slice + 1, ends[slice]].filter(Boolean).join(" ");
}

/** The flags that name this slice, in this frame or in none. */
export const flagsAt = (slice, moment) =>
  state.subject.flags.filter(({ slices, moments }) => {
    return slices.includes(slice) && (!moments.length || moments.includes(moment));
  });

/** The structures of which the network is not sure that they reach this slice. The tinted one comes first. */
export function unsureAt(slice, moment) {
  const columns = state.subject.bySlice.filter((own) => own.moment === moment && own.unsure.includes(slice));
  return columns.map((own) => own.structure).sort((a, b) => (b === state.structure) - (a === state.structure));
}
