// What is being looked at. Whoever changes it calls `change`, and each part of the page draws itself again.

export const state = {
  subject: null,
  scans: [], // the subject's, loaded
  moment: 0, // in its timeline
  slice: 0,
  field: null,
};
const listeners = [];

export const onChange = (listener) => listeners.push(listener);

export function change(values = {}) {
  Object.assign(state, values);
  if (state.subject) for (const listener of listeners) listener(values);
}

/** The scan and its frame at a place in the timeline. */
export function frameAt(moment = state.moment) {
  const [number, frame] = state.subject.timeline[moment];
  return { scan: state.scans[number], frame };
}

export const sliceCount = () => Math.max(1, ...state.scans.map((scan) => scan?.shape[1] ?? 0));

export function frameName(moment = state.moment) {
  const { timeline, ed, es, beats } = state.subject;
  const number = timeline[moment][2];
  const phase = beats && { [ed]: "ED", [es]: "ES" }[moment];
  return `Frame ${Number.isInteger(number) ? number : moment + 1}${phase ? ` (${phase})` : ""}`;
}

export function sliceName(slice) {
  const { baseFirst } = state.subject;
  const [first, last] = baseFirst ? ["base", "apex"] : ["apex", "base"];
  const ends = baseFirst === null ? {} : { 0: first, [sliceCount() - 1]: last };
  return [slice + 1, ends[slice]].filter(Boolean).join(" ");
}

/** The flags that name this slice, in this frame or in none. */
export const flagsAt = (slice, moment) =>
  state.subject.flags.filter((flag) => flag.slice === slice && (flag.moment ?? moment) === moment);

/** In words, each structure of which only a part of this slice counts. */
export function sharesAt(slice, moment) {
  const partial = Object.entries(state.subject.shares[moment]).filter(([, shares]) => shares[slice] < 1);
  return partial.map(([name, shares]) => `${name} ${Math.round(100 * shares[slice])}%`);
}
