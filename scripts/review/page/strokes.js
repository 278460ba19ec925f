// Drawing on the large slice: traced contours, and the brush. They lie on a canvas of their own until they are saved.

import { cohort } from "data";
import { byId, fit, pointOf, range } from "dom";
import { note } from "messages";
import { mayEdit, send, unsaved } from "server";
import { change, frameAt, onChange, state } from "state";
import { largePlacement } from "viewer";

const NEAR = 8; // screen pixels: a shorter drag is a click, and a click so near the first point closes a contour
const OPEN_GAP = 0.75; // of a contour's size: a drag that ends further from its start leaves it open
const HINTS = {
  trace: "Click or drag on. The first point or Enter closes the contour, Backspace takes a point back, Esc cancels.",
  paint: "Let go to save the stroke, or press Esc.",
};
let draft = null; // the edit that is being drawn
let pressed = null; // the pointer that draws: its `id`, and the `first` of the draft's points that it made
let cursor = null;

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const nearInPixels = () => (NEAR * devicePixelRatio) / largePlacement().a;

function pixelOf(event) {
  const { x, y } = pointOf(event, byId("large"), largePlacement());
  return [x, y];
}

/** Across and down, in the slice's pixels. */
const brushRadii = () => frameAt().scan.pixel_mm.toReversed().map((mm) => byId("size").valueAsNumber / 2 / mm);

/** A closed Catmull-Rom curve through the points, with handles as long as each step, so that it never loops. */
function curveThrough(points) {
  const at = (n) => points[(n + points.length) % points.length];
  const way = (n) => at(n).map((_, axis) => (at(n + 1)[axis] - at(n - 1)[axis]) / distance(at(n + 1), at(n - 1)) || 0);
  return points.flatMap((from, n) => {
    const [to, length, out, into] = [at(n + 1), distance(from, at(n + 1)), way(n), way(n + 1)];
    return range(Math.ceil(length)).map((step) => {
      const t = step / Math.ceil(length);
      const bend = (axis) => length * t * (1 - t) * ((1 - t) * out[axis] - t * into[axis]);
      return from.map((own, axis) => own + (to[axis] - own) * t * t * (3 - 2 * t) + bend(axis));
    });
  });
}

function paintTo(to) {
  const [[, , rows, columns], [across, down], from] = [frameAt().scan.shape, brushRadii(), draft.points.at(-1) ?? to];
  const add = (row, column) => {
    if (row >= 0 && row < rows && column >= 0 && column < columns) draft.pixels.add(row * columns + column);
  };
  const steps = Math.ceil(2 * distance(from, to)) + 1;
  for (const step of range(steps + 1)) {
    const [x, y] = from.map((own, axis) => own + ((to[axis] - own) * step) / steps);
    add(Math.floor(y), Math.floor(x));
    for (let row = Math.floor(y - down); row < y + down; row++) {
      for (let column = Math.floor(x - across); column < x + across; column++) {
        if (Math.hypot((column + 0.5 - x) / across, (row + 0.5 - y) / down) <= 1) add(row, column);
      }
    }
  }
}

function extend(event) {
  const point = pixelOf(event);
  if (draft.pixels) paintTo(point);
  draft.points.push(point);
}

function drawEdit(context, matrix, { structure, pixels, points }) {
  const [colour, columns, path] = [cohort.colours[structure] ?? "#000000", frameAt().scan.shape[3], new Path2D()];
  if (pixels) for (const pixel of pixels) path.rect(pixel % columns, Math.floor(pixel / columns), 1, 1);
  else for (const point of points) path.lineTo(...point);
  const placed = new Path2D();
  placed.addPath(path, matrix);
  Object.assign(context, { fillStyle: colour + (pixels ? "99" : "30"), strokeStyle: colour });
  context.fill(placed);
  if (!pixels) context.stroke(placed);
}

function ring(context, matrix, [x, y], [across, down]) {
  const centre = matrix.transformPoint({ x, y });
  context.beginPath();
  context.ellipse(centre.x, centre.y, across * matrix.a, down * matrix.d, 0, 0, 2 * Math.PI);
  for (const [strokeStyle, width] of [["black", 3], ["white", 1]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * devicePixelRatio }).stroke();
  }
}

function draw() {
  const context = Object.assign(fit(byId("sketch")), { lineWidth: 2 * devicePixelRatio, lineJoin: "round" });
  if (!state.subject || !frameAt().scan) return;
  const matrix = largePlacement();
  for (const { subject, edit } of unsaved) {
    const here = subject === state.subject && edit.slice === state.slice && edit.moment === state.moment;
    if (here && (edit.pixels || edit.points)) drawEdit(context, matrix, edit);
  }
  if (draft?.kind === "trace") {
    const points = pressed || !cursor ? draft.points : [...draft.points, cursor];
    drawEdit(context, matrix, { ...draft, points: pressed ? points : curveThrough(points) });
    ring(context, matrix, points[0], [nearInPixels() / 2, nearInPixels() / 2]);
  } else if (draft) {
    drawEdit(context, matrix, draft);
  }
  if (cursor && ["brush", "erase"].includes(state.tool)) ring(context, matrix, cursor, brushRadii());
}

function cancel() {
  draft = pressed = null;
  note();
  change({ gesture: null });
}

function finish() {
  const { points, pixels, ...edit } = draft;
  cancel();
  if (pixels?.size) send({ ...edit, pixels: [...pixels] });
  if (!pixels && points.length > 2) send({ ...edit, points: curveThrough(points) });
}

function back() {
  if (pressed) return;
  draft.points.pop();
  if (draft.points.length) draw();
  else cancel();
}

function press(event) {
  if (event.button !== 0 || pressed || !["trace", "brush", "erase"].includes(state.tool) || !frameAt().scan) return;
  if (!draft) {
    if (!mayEdit()) return;
    const { tool, structure, slice, moment } = state;
    const kind = tool === "trace" ? "trace" : "paint";
    draft = { kind, structure, slice, moment, points: [], pixels: kind === "paint" && new Set() };
    state.gesture = { hint: HINTS[kind], cancel, finish, back };
    note(HINTS[kind]);
  }
  pressed = { id: event.pointerId, first: draft.points.length };
  extend(event);
  draw();
}

function move(event) {
  if (!frameAt().scan) return;
  cursor = pixelOf(event);
  if (pressed?.id === event.pointerId) for (const own of [...(event.getCoalescedEvents?.() ?? []), event]) extend(own);
  draw();
}

/** A drag closes a contour by ending near its start, and a click by hitting its first point, or its last again. */
function release(event) {
  if (pressed?.id !== event.pointerId) return;
  const [{ points }, { first }, near] = [draft, pressed, nearInPixels()];
  pressed = null;
  if (draft.pixels) return finish();
  const reach = (from) => Math.max(...points.slice(from).map((point) => distance(point, points[from])));
  if (reach(first) > near) return distance(points.at(-1), points[0]) < OPEN_GAP * reach(0) ? finish() : draw();
  const [click] = points.splice(first);
  if (first && (distance(click, points[0]) < near || distance(click, points.at(-1)) < near / 4)) return finish();
  points.push(click);
  draw();
}

export function startStrokes() {
  const canvas = byId("large");
  onChange(draw);
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", move);
  for (const end of ["pointerup", "pointercancel"]) canvas.addEventListener(end, release);
  canvas.addEventListener("pointerleave", () => {
    cursor = null;
    draw();
  });
}
