// The large slice, the small ones, and the controls for time and for how they look.

import { byId, clamp, element } from "dom";
import { drawScale, drawSlice, write } from "drawing";
import { change, flagsAt, frameAt, frameName, onChange, sharesAt, sliceCount, sliceName, state } from "state";

const BEAT_MS = 1000; // where the heart rate is unknown
const SLOWEST_FRAME_MS = 400;
const SMALL = 220; // pixels
let player = null;
let smallOnes = ""; // what they were last drawn for

export function look(zoomed = false) {
  const side = state.field.side / (zoomed ? 2 ** byId("zoom").valueAsNumber : 1);
  return {
    field: { ...state.field, side },
    window: byId("window").valueAsNumber,
    level: byId("level").valueAsNumber,
    contours: byId("contours").checked,
    uncertainty: byId("uncertainty").checked,
  };
}

function drawLarge() {
  const [canvas, { scan, frame }] = [byId("large"), frameAt()];
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
  if (!scan) return;
  const [context, unit] = [drawSlice(canvas, scan, frame, state.slice, look(true)), 14 * devicePixelRatio];
  const shares = sharesAt(state.slice, state.moment).join(", ");
  const title = `Slice ${sliceName(state.slice)} · ${frameName()}${shares && ` · counts in part: ${shares}`}`;
  canvas.setAttribute("aria-label", title);
  context.font = `${unit}px system-ui, sans-serif`;
  write(context, title, unit, 1.6 * unit);
  drawScale(context, scan, look(true).field, unit);
  flagsAt(state.slice, state.moment).forEach((flag, n) => {
    write(context, `▲ ${flag.text.split(/:| from /)[0]}`, unit, (3.1 + 1.4 * n) * unit, "left", "#ffc04d");
  });
}

function drawSmall({ scans }) {
  const [group, { scan, frame }] = [byId("slices"), frameAt()];
  if (scans) {
    const slices = Array.from({ length: sliceCount() }, (_, slice) => slice);
    const tile = (slice) =>
      element(
        "button",
        { onclick: () => change({ slice }), "aria-label": `Slice ${sliceName(slice)}` },
        element("canvas", { width: SMALL, height: SMALL }),
        element("span", {}, sliceName(slice)),
        element("small", { class: "shares" }),
      );
    group.style.setProperty("--across", slices.length > 10 ? 3 : 2);
    group.replaceChildren(...slices.map(tile));
  }
  const drawnFor = JSON.stringify([state.moment, look()]);
  [...group.children].forEach((button, slice) => {
    button.setAttribute("aria-current", slice === state.slice);
    button.classList.toggle("flagged", flagsAt(slice, state.moment).length > 0);
    button.lastChild.textContent = sharesAt(slice, state.moment).join("\n");
    if (scan && (scans || drawnFor !== smallOnes)) drawSlice(button.firstChild, scan, frame, slice, look());
  });
  smallOnes = drawnFor;
}

function showTime() {
  const { timeline, beats, ed, es } = state.subject;
  byId("time").hidden = timeline.length < 2;
  Object.assign(byId("frame"), { max: timeline.length - 1, value: state.moment });
  byId("frame-name").textContent = frameName();
  [byId("go-ed").hidden, byId("go-es").hidden] = [ed, es].map((moment) => !beats || moment === null);
}

export function stepSlice(by) {
  change({ slice: clamp(state.slice + by, 0, sliceCount() - 1) });
  const [group, chosen] = [byId("slices"), byId("slices").children[state.slice]];
  group.scrollTop = chosen.offsetTop - group.offsetTop - group.clientHeight / 2;
}

export function stepFrame(by) {
  const { length } = state.subject.timeline;
  change({ moment: (state.moment + by + length) % length });
}

export function play(on = !player) {
  clearInterval(player);
  const interval = on && (state.subject.frameMs ?? BEAT_MS / state.subject.timeline.length);
  player = on ? setInterval(() => stepFrame(1), Math.min(interval, SLOWEST_FRAME_MS)) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

export function goTo(moment) {
  play(false);
  change({ moment });
}

export function nudge(id, by) {
  byId(id).valueAsNumber += by;
  change();
}

function drag(event) {
  const canvas = byId("large");
  if (event.buttons === 2) {
    byId("window").valueAsNumber += event.movementX;
    nudge("level", event.movementY);
  } else if (event.buttons === 1 && byId("tool").value === "move") {
    const mm = look(true).field.side / Math.min(canvas.clientWidth, canvas.clientHeight);
    const { x, y, side } = state.field;
    change({ field: { x: x - event.movementX * mm, y: y - event.movementY * mm, side } });
  }
}

function turnWheel(event) {
  event.preventDefault();
  if (event.ctrlKey) nudge("zoom", -0.1 * Math.sign(event.deltaY));
  else stepSlice(Math.sign(event.deltaY));
}

export function startViewer() {
  for (const listener of [drawLarge, drawSmall, showTime]) onChange(listener);
  for (const id of ["contours", "uncertainty", "zoom", "window", "level"]) byId(id).oninput = () => change();
  byId("frame").oninput = (event) => goTo(event.target.valueAsNumber);
  byId("play").onclick = () => play();
  byId("go-ed").onclick = () => goTo(state.subject.ed);
  byId("go-es").onclick = () => goTo(state.subject.es);
  const canvas = byId("large");
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", drag);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  addEventListener("resize", () => change());
}
