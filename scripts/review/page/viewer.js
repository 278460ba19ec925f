// The large slice, and the controls for time and for how the images look.

import { cohort, swatch, visitName } from "data";
import { byId, clamp, element, fit } from "dom";
import { drawScale, drawSlice, placement } from "drawing";
import { change, flagsAt, frameAt, frameName, goTo, isDrawing, onChange } from "state";
import { sliceCount, sliceName, state, unsureAt } from "state";

const BEAT_MS = 1000; // where the heart rate is unknown
const SLOWEST_FRAME_MS = 400;
const NOTCH = 40; // pixels of a wheel's or a trackpad's turn that make one step
const LAYERS = ["contours", "fill", "leftOut", "uncertainty"];
const MEANINGS = { LV: "LV cavity", RV: "RV cavity", MYO: "LV wall (MYO)", SCAR: "scar" };
let player = null;
let turned = 0;

const brightest = () => state.scans.find(Boolean)?.images?.bright ?? 255;

/** The sliders are in the grey levels of the subject's stack. Other `images` get what looks the same. */
export function look(images) {
  const gain = (images?.bright ?? brightest()) / brightest();
  return {
    field: state.field,
    window: gain * byId("window").valueAsNumber,
    level: gain * byId("level").valueAsNumber,
    ...Object.fromEntries(LAYERS.map((id) => [id, byId(id).checked])),
  };
}

/** Only the large slice is moved and zoomed. */
export function largeField() {
  const { field, pan } = state;
  return { x: field.x + pan.x, y: field.y + pan.y, side: field.side / 2 ** byId("zoom").valueAsNumber };
}

export const largePlacement = () => placement(byId("large"), frameAt().scan, largeField());

/** Of the structure that the keys would settle. */
function doubtInWords() {
  const [name] = unsureAt(state.slice, state.moment);
  if (!name) return null;
  const { volumes } = state.subject.bySlice.find((own) => own.structure === name && own.moment === state.moment);
  const keys = cohort.editable ? " Press I for in, O for out." : "";
  return `Doubtful ${name}, now ${volumes[state.slice] ? "in" : "out"}.${keys}`;
}

function drawLarge() {
  const [canvas, { scan, frame }, { slice, moment }] = [byId("large"), frameAt(), state];
  const title = `Slice ${sliceName(slice)} · ${frameName()}`;
  const lines = [title, state.comparing && visitName(state.subject), doubtInWords()];
  canvas.setAttribute("aria-label", title);
  byId("captions").replaceChildren(
    ...lines.filter(Boolean).map((text) => element("span", {}, text)),
    ...flagsAt(slice, moment).map((flag) => element("span", { class: "flagged" }, `▲ ${flag.text}`)),
  );
  fit(canvas);
  if (!scan) return;
  const own = { ...look(), field: largeField(), tinted: byId("contours").checked && state.structure };
  drawScale(drawSlice(canvas, scan, frame, slice, own), scan, own.field);
}

export function colourKey() {
  const names = new Set(state.scans.flatMap((scan) => scan?.structures ?? []));
  return [...names].map((name) => element("span", {}, swatch(name), MEANINGS[name] ?? name));
}

function showKey() {
  const { scan, frame } = frameAt();
  const dashed = byId("leftOut").checked && scan?.guesses?.[frame][state.slice]?.length > 0;
  const more = [dashed && "dashed: not counted", byId("uncertainty").checked && "violet to pink: less and less sure"];
  byId("key").replaceChildren(...colourKey(), ...more.filter(Boolean).map((text) => element("span", {}, text)));
}

function showTime() {
  const { timeline, beats, ed, es, frameMs } = state.subject;
  byId("time").hidden = timeline.length < 2;
  Object.assign(byId("frame"), { max: timeline.length - 1, value: state.moment });
  byId("frame-name").textContent = frameName();
  [byId("go-ed").hidden, byId("go-es").hidden] = [ed, es].map((moment) => !beats || moment === null);
  byId("play").textContent = state.playing ? "Pause" : "Play";
  if (state.playing) {
    const next = () => state.subject && change({ moment: (state.moment + 1) % state.subject.timeline.length });
    player ??= setInterval(next, Math.min(frameMs ?? BEAT_MS / timeline.length, SLOWEST_FRAME_MS));
  } else {
    player = clearInterval(player);
  }
}

export const stepSlice = (by) => goTo({ slice: clamp(state.slice + by, 0, sliceCount() - 1) });

export function stepFrame(by) {
  const { length } = state.subject.timeline;
  goTo({ moment: (state.moment + by + length) % length });
}

export function nudge(id, by) {
  byId(id).valueAsNumber += by;
  change();
}

export function resetView() {
  [byId("window").value, byId("level").value, byId("zoom").value] = [brightest(), brightest() / 2, 0];
  state.pan = { x: 0, y: 0 };
}

function drag(event) {
  const canvas = byId("large");
  if (state.gesture || !canvas.hasPointerCapture(event.pointerId)) return;
  if (event.buttons === 2) {
    byId("window").valueAsNumber += event.movementX;
    nudge("level", event.movementY);
  } else if (event.buttons === 4 || state.tool === "move") {
    const mm = largeField().side / Math.min(canvas.clientWidth, canvas.clientHeight);
    change({ pan: { x: state.pan.x - event.movementX * mm, y: state.pan.y - event.movementY * mm } });
  }
}

export function turnWheel(event) {
  event.preventDefault();
  if (isDrawing()) return;
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : NOTCH * event.deltaY;
  if (event.ctrlKey) return nudge("zoom", -0.1 * Math.sign(pixels));
  turned = turned * pixels < 0 ? pixels : turned + pixels;
  if (Math.abs(turned) < NOTCH) return;
  stepSlice(Math.sign(turned));
  turned = 0;
}

export function startViewer() {
  for (const listener of [showTime, drawLarge, showKey]) onChange(listener);
  for (const id of [...LAYERS, "zoom", "window", "level"]) byId(id).oninput = () => change();
  byId("frame").oninput = (event) => {
    goTo({ moment: event.target.valueAsNumber });
    event.target.value = state.moment;
  };
  byId("play").onclick = () => change({ playing: !state.playing && state.subject.timeline.length > 1 });
  byId("go-ed").onclick = () => goTo({ moment: state.subject.ed });
  byId("go-es").onclick = () => goTo({ moment: state.subject.es });
  byId("reset").onclick = () => {
    resetView();
    change();
  };
  const canvas = byId("large");
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", drag);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  addEventListener("resize", () => change());
}
