// Which of the list and a subject is shown.

import { startAxes } from "axes";
import { startCorrections } from "corrections";
import { startCurves } from "curves";
import { cohort, linkToSubject, placeInAddress, remember } from "data";
import { byId, clamp } from "dom";
import { fieldOf } from "drawing";
import { startExporting } from "exporting";
import { loadViews } from "files";
import { startKeys } from "keys";
import { chooseListed, listed, showList, startList } from "list";
import { alarm, warn } from "messages";
import { startPanel } from "panel";
import { startSegments } from "segments";
import { refresh, saveAll, showTrouble, startServer } from "server";
import { change, isDrawing, onChange, sliceCount, state } from "state";
import { startStrokes } from "strokes";
import { startThumbnails } from "thumbnails";
import { chooseTool, startTools } from "tools";
import { startValves } from "valves";
import { resetView, startViewer } from "viewer";
import { startVolumes } from "volumes";

const SETTLE_MS = 150; // a browser refuses to have its address changed too often
let settling = null;

function whatIsMissing(subject, { scans, axes }) {
  const advice = cohort.editable ? "Its mask cannot be read." : "Keep report.html beside its folder report.";
  if (scans.includes(null)) return `This subject's pictures are not here. ${advice}`;
  const lost = subject.scans.find((_, n) => !scans[n].images);
  if (lost) return `There is no image to show: the scan is not at ${lost.source}, or has changed.`;
  return axes.length < subject.axisFrames.length && "This subject's long-axis views are not here.";
}

function show(subject, views, place) {
  Object.assign(state, views);
  const [loaded, position] = [views.scans.filter(Boolean), listed.indexOf(subject)];
  const flag = subject.flags.find(({ slices }) => slices.length); // a review starts where there is most to check
  const index = (name, count, usual) => clamp((parseInt(place.get(name), 10) || usual + 1) - 1, 0, count - 1);
  byId("position").textContent = position < 0 ? "" : `${position + 1} of ${listed.length}`;
  [byId("previous").disabled, byId("next").disabled] = [position <= 0, position === listed.length - 1];
  [byId("cohort").hidden, byId("subject").hidden, document.title] = [true, false, subject.name];
  byId("back").href = linkToSubject(null);
  warn(whatIsMissing(subject, views), "pictures");
  resetView();
  change({
    subject,
    ...views,
    tool: "move",
    field: loaded.length ? fieldOf(loaded) : { x: 0, y: 0, side: 1 },
    moment: index("frame", subject.timeline.length, flag?.moments[0] ?? subject.ed ?? 0),
    slice: index("slice", sliceCount(), flag?.slices[0] ?? Math.floor(sliceCount() / 2)),
  });
  chooseTool("move");
  byId("name").focus({ preventScroll: true });
}

function rememberPlace() {
  const { subject, slice, moment, opening } = state;
  if (!opening) remember({ subject: subject?.name, slice: subject && slice + 1, frame: subject && moment + 1 });
}

async function open(subject, place) {
  const opening = (state.opening = { subject });
  await saveAll();
  const answered = !cohort.editable || (await refresh(subject));
  const views = answered && state.opening === opening && (await loadViews(subject));
  if (state.opening !== opening) return;
  state.opening = false;
  if (views) show(subject, views, place);
  else if (state.subject) rememberPlace();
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
  const subject = cohort.files ? cohort.subjects[0] : cohort.subjects.find(({ name }) => name === place.get("subject"));
  change({ playing: false });
  clearTimeout(settling);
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
const images = [startAxes, startViewer, startThumbnails];
const numbers = [startList, startPanel, startVolumes, startCurves, startSegments];
const editing = [startServer, startCorrections, startTools, startStrokes, startValves];
for (const start of [...images, ...numbers, startExporting, startKeys, ...(cohort.editable ? editing : [])]) start();
onChange(() => {
  clearTimeout(settling);
  // A link may just have been followed, and its event be still to come.
  settling = setTimeout(() => placeInAddress().get("subject") === state.subject?.name && rememberPlace(), SETTLE_MS);
});
byId("previous").onclick = () => stepSubject(-1);
byId("next").onclick = () => stepSubject(1);
addEventListener("click", refuseWhileDrawing, { capture: true });
addEventListener("hashchange", route);
chooseListed();
route();
