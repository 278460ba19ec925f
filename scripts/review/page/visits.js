// Another visit of the same patient beside the large slice, at the same level and phase, and the changes between them.

import { cohort, linkTo, subjectNamed, visitName, visitsOf } from "data";
import { byId, element, fit } from "dom";
import { drawScale, drawSlice, fieldOf } from "drawing";
import { loadViews } from "files";
import { refresh, unsavedOf } from "server";
import { change, frameName, onChange, sliceName, state } from "state";
import { largeField, look, turnWheel } from "viewer";

const APICAL_SHARE = 0.15;
let shownFor = null;
let beside = null; // the other visit's `subject`, `scans` and `field`, and the `rulers` of both when it was chosen
let shift = 0; // in its slices, by the reader

/** From 0 at ED to 1 at ES, and on to 2 at the next ED. */
function phaseAt({ ed, es, timeline: { length } }, moment) {
  if (ed === null || es === null) return moment === es ? 1 : (2 * ((moment - (ed ?? 0) + length) % length)) / length;
  const [now, systole] = [moment, es].map((own) => (own - ed + length) % length);
  return now <= systole ? now / systole : 1 + (now - systole) / (length - systole);
}

/**
 * Levels count in mm towards the base, from where the LV's apical share ends at ED. That hardly moves with a small last
 * slice, or with the reader's decision on the base, which is what the two visits are compared for.
 */
function rulerOf({ bySlice, baseFirst, slices }, scans) {
  const step = (baseFirst === false ? 1 : -1) * (scans.find(Boolean)?.slice_mm || 1);
  const volumes = bySlice[0]?.volumes ?? [];
  const order = step > 0 ? [...volumes.keys()] : [...volumes.keys()].reverse();
  let left = APICAL_SHARE * volumes.reduce((sum, volume) => sum + volume, 0);
  for (const slice of order) {
    if (left < volumes[slice]) return { step, zero: slice + Math.sign(step) * (left / volumes[slice] - 0.5) };
    left -= volumes[slice];
  }
  return { step, zero: (slices - 1) / 2 };
}

const nearest = (distances) => distances.indexOf(Math.min(...distances));

function samePlace() {
  const { subject, rulers: [ours, theirs] } = beside;
  const phase = phaseAt(state.subject, state.moment);
  const apart = subject.timeline.map((_, moment) => Math.abs(phaseAt(subject, moment) - phase));
  return {
    moment: nearest(apart.map((own) => Math.min(own, 2 - own))),
    slice: Math.round(theirs.zero + ((state.slice - ours.zero) * ours.step) / theirs.step) + shift,
  };
}

function drawBeside() {
  const canvas = byId("other");
  if (!beside || !canvas.checkVisibility()) return;
  const [{ subject, scans, field }, { slice, moment }] = [beside, samePlace()];
  const [number, frame] = subject.timeline[moment];
  const isThere = scans[number] && slice >= 0 && slice < subject.slices;
  const title = `${isThere ? `Slice ${sliceName(slice, subject)}` : "No slice here"} · ${frameName(moment, subject)}`;
  canvas.setAttribute("aria-label", title);
  byId("other-captions").replaceChildren(element("span", {}, title), element("span", {}, visitName(subject)));
  byId("open-other").href = linkTo({ subject: subject.name, slice: isThere && slice + 1, frame: moment + 1 });
  fit(canvas);
  if (!isThere) return;
  const own = { x: field.x + state.pan.x, y: field.y + state.pan.y, side: largeField().side };
  const scan = scans[number];
  drawScale(drawSlice(canvas, scan, frame, slice, { ...look(scan.images), field: own }), scan, own);
}

async function choose() {
  const [ours, subject] = [state.subject, subjectNamed(byId("visit").value)];
  [beside, shift] = [null, 0];
  fit(byId("other"));
  byId("other-captions").replaceChildren();
  change({ comparing: Boolean(subject) });
  if (!subject) return;
  if (cohort.editable && !unsavedOf(subject).length) await refresh(subject);
  const { scans } = await loadViews(subject);
  if (state.subject !== ours || byId("visit").value !== subject.name) return;
  const field = scans.some(Boolean) && fieldOf(scans.filter(Boolean));
  beside = { subject, scans, field, rulers: [rulerOf(ours, state.scans), rulerOf(subject, scans)] };
  change();
}

/** A later visit opens beside the first, and the first beside the second. */
export function openVisits() {
  const others = visitsOf(state.subject).filter((own) => own !== state.subject);
  const option = (own) => element("option", { value: own.name }, visitName(own));
  byId("visit-bar").hidden = !others.length;
  byId("visit").replaceChildren(...others.map(option), element("option", { value: "" }, "Nothing"));
  if (others.includes(shownFor)) byId("visit").value = shownFor.name;
  shownFor = state.subject;
  choose();
}

function changeRow([measurement, before, after, by]) {
  const { label, unit, decimals: usual } = cohort.measurements.find(({ column }) => column === measurement);
  const decimals = Math.max(1, usual);
  const numbers = [before.toFixed(decimals), after.toFixed(decimals), `${by > 0 ? "+" : ""}${by.toFixed(decimals)}`];
  const name = element("th", { class: "text", scope: "row" }, `${label}, ${unit}`);
  return element("tr", {}, name, numbers.map((text) => element("td", {}, text)));
}

/** The first visit has no changes of its own, and shows those of the visit beside it. */
function showChanges() {
  const later = [state.subject, subjectNamed(byId("visit").value)].find((own) => own?.changes);
  byId("change-box").hidden = !later;
  if (!later) return;
  const { baseline, rows, flags } = later.changes;
  const headings = ["", `Visit ${subjectNamed(baseline)?.visit ?? 1}`, `Visit ${later.visit}`, "Change"];
  const head = element("tr", { class: "quiet" }, headings.map((text) => element("td", {}, text)));
  byId("changes").replaceChildren(
    element("table", {}, head, rows.map(changeRow)),
    element("ul", {}, flags.map((text) => element("li", {}, text))),
  );
}

export function startVisits() {
  onChange(drawBeside);
  onChange((changed) => (changed.subject || "comparing" in changed) && showChanges());
  byId("visit").onchange = () => {
    byId("visit").blur(); // the arrows are the viewer's
    choose();
  };
  for (const [id, by] of [["shift-up", -1], ["shift-down", 1]]) {
    byId(id).onclick = () => {
      shift += by;
      change();
    };
  }
  byId("other").addEventListener("wheel", turnWheel, { passive: false });
}
