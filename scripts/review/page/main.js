// Which of the list and a subject is shown.

import { startAxes } from "axes";
import { silence } from "connection";
import { startCorrections } from "corrections";
import { startCurves } from "curves";
import { cohort, linkToSubject, placeInAddress, remember, subjectNamed } from "data";
import { byId, clamp } from "dom";
import { fieldOf } from "drawing";
import { startExporting } from "exporting";
import { loadViews } from "files";
import { startKeys } from "keys";
import { chooseListed, keepPlaceInList, listed, showList, startList } from "list";
import { alarm, clearWarnings, note } from "messages";
import { startPanel } from "panel";
import { startSegments } from "segments";
import { refresh, saveAll, showTrouble, startServer, unsavedOf } from "server";
import { change, isDrawing, onChange, state } from "state";
import { startStrokes } from "strokes";
import { startThumbnails } from "thumbnails";
import { chooseTool, startTools } from "tools";
import { startValves } from "valves";
import { resetView, startViewer } from "viewer";
import { openVisits, startVisits } from "visits";
import { startVolumes } from "volumes";

const SETTLE_MS = 350; // a browser refuses to have its address changed too often
let settling = null;

function whatIsMissing(subject, { scans, axes }) {
  const advice = cohort.editable ? "Its mask cannot be read." : "Keep report.html beside its folder report.";
  if (scans.includes(null)) return `This subject's pictures are not here. ${advice}`;
  const lost = subject.scans.find((_, n) => !scans[n].images);
  if (lost) return `There is no image to show: the scan ${lost.source} has moved or changed.`;
  return axes.length < subject.axisFrames.length && "This subject's long-axis views are not here.";
}

function show(subject, views, place) {
  const isAnother = state.subject !== subject;
  Object.assign(state, views);
  const [loaded, position] = [views.scans.filter(Boolean), listed.indexOf(subject)];
  const flag = subject.flags.find(({ slices }) => slices.length); // a review starts where there is most to check
  const index = (name, count, usual) => clamp((parseInt(place.get(name), 10) || usual + 1) - 1, 0, count - 1);
  byId("position").textContent = position < 0 ? "" : `${position + 1} of ${listed.length}`;
  [byId("previous").disabled, byId("next").disabled] = [position <= 0, position === listed.length - 1];
  [byId("cohort").hidden, byId("subject").hidden, document.title] = [true, false, subject.name];
  byId("back").href = linkToSubject(null);
  alarm("pictures", whatIsMissing(subject, views), { OK: () => alarm("pictures") });
  resetView();
  change({
    subject,
    ...views,
    tool: "move",
    enlarged: null,
    field: loaded.length ? fieldOf(loaded) : { x: 0, y: 0, side: 1 },
    moment: index("frame", subject.timeline.length, flag?.moments[0] ?? subject.ed ?? 0),
    slice: index("slice", subject.slices, flag?.slices[0] ?? Math.floor(subject.slices / 2)),
  });
  chooseTool("move");
  openVisits();
  if (isAnother) for (const box of [window, byId("findings"), byId("flag-box")]) box.scrollTo(0, 0); // to the flags
  byId("name").focus({ preventScroll: true });
}

/** With the subject that comes next, since this one may have left the list by the time of a reload. */
function rememberPlace() {
  const { subject, slice, moment, opening } = state;
  const kept = listed.includes(subject) ? { next: listed[listed.indexOf(subject) + 1]?.name ?? null } : null;
  if (!opening) remember({ subject: subject?.name, slice: subject && slice + 1, frame: subject && moment + 1 }, kept);
}

async function open(subject, place) {
  const opening = (state.opening = { subject });
  note(`Opening ${subject.name}…`);
  await saveAll();
  // What still waits was drawn on the subject as it is here, so only the server's answer to that may change it.
  const answered = !cohort.editable || (unsavedOf(subject).length ? !silence : await refresh(subject));
  const views = answered && state.opening === opening && (await loadViews(subject));
  if (state.opening !== opening) return;
  state.opening = false;
  if (views) show(subject, views, place);
  else note(`${subject.name} was not opened, as the server did not answer.`);
  if (state.subject) rememberPlace();
  else close();
  showTrouble();
}

function close() {
  const last = state.subject;
  Object.assign(state, { subject: null, opening: false });
  [byId("cohort").hidden, byId("subject").hidden, document.title] = [false, true, "uavit report"];
  rememberPlace();
  alarm("pictures");
  showList();
  showTrouble();
  byId("table").querySelectorAll("tbody a")[listed.indexOf(last)]?.focus();
}

function route() {
  if (isDrawing()) return rememberPlace();
  const place = placeInAddress();
  const subject = cohort.files ? cohort.subjects[0] : subjectNamed(place.get("subject"));
  change({ playing: false });
  clearWarnings();
  if (subject) open(subject, place);
  else close();
}

function stepSubject(by) {
  const subject = listed[listed.indexOf(state.opening?.subject ?? state.subject) + by];
  if (subject) location.hash = linkToSubject(subject);
}

function refuseWhileDrawing(event) {
  if (event.target.matches("#large, #axes canvas") || !isDrawing()) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const [name, on] of Object.entries({ editable: cohort.editable, cardiac: cohort.heart, alone: cohort.files })) {
  document.body.classList.toggle(name, Boolean(on));
}
const images = [startAxes, startViewer, startThumbnails, startValves, startVisits];
const numbers = [startList, startPanel, startVolumes, startCurves, startSegments];
const editing = [startServer, startCorrections, startTools, startStrokes];
for (const start of [...images, ...numbers, startExporting, startKeys, ...(cohort.editable ? editing : [])]) start();
onChange(() => {
  settling ??= setTimeout(() => {
    settling = null;
    // A link may just have been followed, and its event be still to come.
    if (placeInAddress().get("subject") === state.subject?.name) rememberPlace();
  }, SETTLE_MS);
});
for (const badge of document.querySelectorAll(".read")) badge.textContent = cohort.read ? `Read: ${cohort.read}` : "";
byId("previous").onclick = () => stepSubject(-1);
byId("next").onclick = () => stepSubject(1);
addEventListener("click", refuseWhileDrawing, { capture: true });
addEventListener("hashchange", route);
chooseListed();
keepPlaceInList(subjectNamed(placeInAddress().get("subject")), history.state);
route();
