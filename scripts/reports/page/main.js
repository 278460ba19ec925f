// Which of the list and a subject is shown, and the keys.

import { startCurves } from "curves";
import { cohort, linkTo, loadScans, refresh } from "data";
import { byId, clamp, say } from "dom";
import { fieldOf } from "drawing";
import { accept, chooseTool, startEditing, toggle, undo } from "editing";
import { startExporting } from "exporting";
import { listed, showList, startList } from "list";
import { startPanel } from "panel";
import { startSegments } from "segments";
import { change, frameAt, state } from "state";
import { nudge, play, startViewer, stepFrame, stepSlice } from "viewer";

let opening = null;

function whatIsMissing(subject, scans) {
  if (scans.includes(null)) return "This subject's pictures are not here. Keep report.html beside its folder report.";
  const lost = subject.scans.find((_, n) => !scans[n].images);
  return lost && `There is no image to show: the scan is not at ${lost.source}, or has changed.`;
}

async function open(subject, place) {
  opening = subject;
  if (cohort.editable) await refresh(subject);
  const scans = await loadScans(subject);
  if (opening !== subject) return;
  const loaded = scans.filter(Boolean);
  const slices = Math.max(1, ...loaded.map((scan) => scan.shape[1]));
  const flag = subject.flags.find(({ slice }) => slice !== null); // a review starts where there is most to check
  const index = (name, count, usual) => clamp((parseInt(place.get(name), 10) || usual + 1) - 1, 0, count - 1);
  const position = listed.indexOf(subject);
  byId("position").textContent = position < 0 ? "" : `${position + 1} of ${listed.length}`;
  [byId("previous").disabled, byId("next").disabled] = [position <= 0, position === listed.length - 1];
  [byId("cohort").hidden, byId("subject").hidden, document.title] = [true, false, subject.name];
  const bright = loaded[0]?.images?.bright ?? 255;
  [byId("window").value, byId("level").value] = [bright, bright / 2];
  say(whatIsMissing(subject, scans));
  change({
    subject,
    scans,
    field: loaded.length ? fieldOf(loaded) : { x: 0, y: 0, side: 1 },
    moment: index("frame", subject.timeline.length, flag?.moment ?? subject.ed ?? 0),
    slice: index("slice", slices, flag?.slice ?? Math.floor(slices / 2)),
  });
  byId("name").focus({ preventScroll: true });
}

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const subject = cohort.files ? cohort.subjects[0] : cohort.subjects.find(({ name }) => name === place.get("subject"));
  play(false);
  if (subject) {
    open(subject, place);
    return;
  }
  const last = state.subject;
  opening = state.subject = null;
  [byId("cohort").hidden, byId("subject").hidden, document.title] = [false, true, "uavit report"];
  showList();
  byId("table").querySelectorAll("tbody a")[listed.indexOf(last)]?.focus();
}

function stepSubject(by) {
  const subject = listed[listed.indexOf(state.subject) + by];
  if (subject) location.hash = linkTo(subject);
}

const press = (id) => () => byId(id).click();
const KEYS = {
  arrowup: () => stepSlice(-1),
  arrowdown: () => stepSlice(1),
  arrowleft: () => stepFrame(-1),
  arrowright: () => stepFrame(1),
  " ": () => play(),
  d: press("go-ed"),
  s: press("go-es"),
  n: () => stepSubject(1),
  p: () => stepSubject(-1),
  c: press("contours"),
  u: press("uncertainty"),
  "+": () => nudge("zoom", 0.25),
  "-": () => nudge("zoom", -0.25),
  escape: press("back"),
};
const EDITING_KEYS = {
  z: undo,
  a: press("accept"),
  b: () => chooseTool("brush"),
  e: () => chooseTool("erase"),
  v: () => chooseTool("move"),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const ownKey = key === " " ? "button, input, select" : key.startsWith("arrow") && "input[type=range], select";
  const withCommand = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!state.subject || withCommand || (ownKey && event.target.matches(ownKey))) return;
  const digit = /^Digit([1-9])$/.exec(event.code)?.[1];
  const edit = digit ? () => toggle(frameAt().scan?.structures[digit - 1], event.shiftKey) : EDITING_KEYS[key];
  const action = KEYS[key] ?? (cohort.editable && !event.repeat && edit);
  if (!action) return;
  event.preventDefault();
  action();
}

for (const [name, on] of Object.entries({ editable: cohort.editable, cardiac: cohort.heart, alone: cohort.files })) {
  document.body.classList.toggle(name, Boolean(on));
}
byId("tool").append(new Option("Move", "move"));
for (const start of [startList, startViewer, startPanel, startCurves, startSegments, startExporting]) start();
if (cohort.editable) startEditing();
byId("previous").onclick = () => stepSubject(-1);
byId("next").onclick = () => stepSubject(1);
byId("accept").onclick = accept;
addEventListener("keydown", onKey);
addEventListener("hashchange", route);
// After a click, the keys are the viewer's again, and not those of the control that was clicked.
addEventListener("pointerup", (event) => event.target.closest?.("#subject :is(button, input)")?.blur());
route();
