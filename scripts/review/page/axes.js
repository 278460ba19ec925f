// The long-axis views. Each is turned so that the stack's slices cross it level, with the first at the top.

import { cohort } from "data";
import { byId, clamp, element, fit, pointOf, range } from "dom";
import { drawImage } from "drawing";
import { valueAt } from "outlines";
import { change, frameAt, goTo, onChange, sliceCount, state } from "state";
import { look, turnWheel } from "viewer";

const NAMES = { "2ch": "2 chambers", "3ch": "3 chambers", "4ch": "4 chambers", other: "Long axis" };
const IN_PLANE_MM = 3;

export const canvases = () => [...byId("axes").querySelectorAll("canvas")];
export const viewName = ({ name }) => NAMES[name];

/** From x, y and z to mm. `affine` is from slice, row and column, and x and y start at a pixel's corner. */
function toMm(affine) {
  const columns = [2, 1, 0, 3].flatMap((column) => affine.map((row) => row[column]));
  return new DOMMatrix(columns).translate(-0.5, -0.5);
}

export function offViewMm(view, [x, y, z]) {
  const mm = toMm(view.affine);
  return Math.abs(mm.inverse().transformPoint({ x, y, z }).z) * Math.hypot(mm.m31, mm.m32, mm.m33);
}

/** From a view's pixels to its canvas's, to mm, and to the stack's pixels and slices. */
export function geometryOf(view, canvas, moment = state.moment) {
  const { scan } = frameAt(moment);
  const [mm, stack] = [toMm(view.affine), toMm(scan.affine)];
  const toStack = stack.inverse().multiply(mm);
  const [across, down] = [Math.hypot(mm.m11, mm.m12, mm.m13), Math.hypot(mm.m21, mm.m22, mm.m23)];
  const [{ x, y, side }, slices] = [state.field, scan.shape[1]];
  const middle = { x: x / scan.pixel_mm[1], y: y / scan.pixel_mm[0], z: (slices - 1) / 2 };
  const centre = toStack.inverse().transformPoint(middle);
  const wide = Math.max(side, 1.3 * slices * Math.hypot(stack.m31, stack.m32, stack.m33));
  const toCanvas = new DOMMatrix()
    .translate(canvas.width / 2, canvas.height / 2)
    .scale(Math.min(canvas.width, canvas.height) / wide)
    .rotate((Math.atan2(toStack.m13 / across, toStack.m23 / down) * 180) / Math.PI)
    .scale(across, down)
    .translate(-centre.x, -centre.y);
  return { toCanvas, mm, toStack };
}

/** The stretches of a level line on the canvas that lie in a structure of one slice's mask. */
function crossings(runs, [, , rows, columns], inStack, y, width) {
  const [start, found] = [inStack.transformPoint({ x: 0, y }), []];
  for (let x = 0; x < width; x++) {
    const [column, row] = [start.x + x * inStack.m11, start.y + x * inStack.m12].map(Math.floor);
    const value = column >= 0 && column < columns && row >= 0 && row < rows && valueAt(runs, row * columns + column);
    if (value && found.at(-1)?.value === value && found.at(-1).right === x) found.at(-1).right++;
    else if (value) found.push({ value, y, left: x, right: x + 1 });
  }
  return found;
}

function line(context, colour, width, ...points) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineCap: "round" });
  context.beginPath();
  for (const { x, y } of points) context.lineTo(x, y);
  context.stroke();
}

export function dot(context, colour, { x, y }, radius = 4) {
  Object.assign(context, { fillStyle: colour, strokeStyle: "black", lineWidth: devicePixelRatio });
  context.beginPath();
  context.arc(x, y, radius * devicePixelRatio, 0, 2 * Math.PI);
  context.stroke();
  context.fill();
}

/** Its plane over the width of its ventricle, and the points that it was set by, if they lie in this view. */
function drawValve(context, { structure, height: [a, b, c], points }, { toCanvas, mm }, inStack, crossed) {
  const beyond = (x, y) => {
    const point = inStack.transformPoint({ x, y });
    return point.z - (a + b * (point.y - 0.5) + c * (point.x - 0.5));
  };
  const at = (x) => ({ x, y: beyond(x, 0) / (beyond(x, 0) - beyond(x, 1)) });
  const ends = [Math.min(...crossed.map((own) => own.left)), Math.max(...crossed.map((own) => own.right))];
  if (crossed.length) {
    line(context, "black", 4, ...ends.map(at));
    line(context, cohort.colours[structure], 2, ...ends.map(at));
  }
  for (const [x, y, z] of points ?? []) {
    const point = mm.inverse().transformPoint({ x, y, z });
    if (Math.abs(point.z) < IN_PLANE_MM) dot(context, cohort.colours[structure], toCanvas.transformPoint(point));
  }
}

/** The line of the chosen `slice` is left out on paper. */
export function drawView(canvas, number, moment, { slice, contours }) {
  const [view, context, { scan, frame }] = [state.axes[number], canvas.getContext("2d"), frameAt(moment)];
  const geometry = geometryOf(view, canvas, moment);
  const inStack = geometry.toStack.multiply(geometry.toCanvas.inverse());
  const yOf = (own) => (own - inStack.m43) / inStack.m23;
  context.fillRect(0, 0, canvas.width, canvas.height);
  drawImage(context, geometry.toCanvas, view, state.subject.axisFrames[number][moment], 0, look(view));
  if (slice !== undefined) {
    context.fillStyle = "#ffffff18";
    context.fillRect(0, yOf(slice - 0.5), canvas.width, 1 / inStack.m23);
    line(context, "white", 1, { x: 0, y: yOf(slice) }, { x: canvas.width, y: yOf(slice) });
  }
  const slices = contours ? range(scan.shape[1]) : [];
  const crossed = slices.flatMap((n) => crossings(scan.masks[frame][n], scan.shape, inStack, yOf(n), canvas.width));
  const isCavity = ({ value }) => scan.structures[value - 1] in cohort.within; // its dots lie over its wall's
  for (const { value, y, left, right } of crossed.sort((a, b) => isCavity(a) - isCavity(b))) {
    const colour = cohort.colours[scan.structures[value - 1]];
    line(context, `${colour}b0`, 1, { x: left, y }, { x: right, y });
    for (const x of [left, right]) dot(context, colour, { x, y }, 2);
  }
  for (const valve of state.subject.valves.filter((own) => contours && own.moment === moment)) {
    const within = crossed.filter(({ value }) => scan.structures[value - 1] === valve.structure);
    drawValve(context, valve, geometry, inStack, within);
  }
}

function drawViews() {
  canvases().forEach((canvas, number) => {
    fit(canvas);
    if (frameAt().scan) drawView(canvas, number, state.moment, { slice: state.slice, contours: look().contours });
  });
}

function goToSlice(event, number) {
  if (state.tool === "valve" || !frameAt().scan) return;
  const { toCanvas, toStack } = geometryOf(state.axes[number], event.target);
  const { z } = toStack.transformPoint(pointOf(event, event.target, toCanvas));
  goTo({ slice: clamp(Math.round(z), 0, sliceCount() - 1) });
}

/** A finger that only scrolls makes no mouse events. */
function tile(view, number) {
  const follow = (event) => event.buttons === 1 && goToSlice(event, number);
  const onclick = () => change({ enlarged: state.enlarged === number ? null : number });
  const events = { onmousedown: follow, onmousemove: follow, onwheel: turnWheel };
  const name = viewName(view);
  return element(
    "figure",
    {},
    element("canvas", { role: "img", "aria-label": name, ...events }),
    element("figcaption", {}, name),
    element("button", { onclick, "aria-label": `Enlarge ${name}`, title: "Enlarge, or go back" }, "⤢"),
  );
}

/** Before anything is drawn, as it changes the room that the large slice has. */
function layOut() {
  const [group, names] = [byId("axes"), state.axes.map((view) => view.name).join()];
  if (group.dataset.names !== names) group.replaceChildren(...state.axes.map(tile));
  group.dataset.names = names;
  group.hidden = !state.axes.length;
  [...group.children].forEach((figure, number) => {
    figure.hidden = ![null, number].includes(state.enlarged);
    figure.lastChild.setAttribute("aria-pressed", state.enlarged === number);
  });
  const layouts = { enlarged: state.enlarged !== null, views: state.tool === "valve", visits: state.comparing };
  document.body.dataset.layout = Object.keys(layouts).find((name) => layouts[name]) ?? "";
  document.body.dataset.tool = state.tool;
}

export function startAxes() {
  onChange(layOut);
  onChange(drawViews);
}
