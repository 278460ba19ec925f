// Corrections. Each is sent to the server, which saves it and answers with the subject as it then is.

import { addressOf, cohort, holds, loadScans } from "data";
import { byId, element, say } from "dom";
import { placement } from "drawing";
import { swatch } from "panel";
import { change, frameAt, frameName, onChange, state } from "state";
import { look, play } from "viewer";

let queue = Promise.resolve();
let stroke = null;

async function post(subject, edit) {
  const body = JSON.stringify({ ...edit, subject: subject.name, revision: subject.revision });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(addressOf("edit"), { method: "POST", headers, body });
  const answer = await response.json();
  Object.assign(subject, answer.subject);
  say(answer.error && `${subject.name}: ${answer.error}.`);
  const scans = state.subject === subject && (await loadScans(subject));
  if (state.subject === subject) change({ subject, scans });
  return !answer.error;
}

/** Edits are sent one after another, as each names the state that the last one left. Answers whether it was made. */
function send(edit) {
  const { subject } = state;
  queue = queue.then(async () => {
    document.body.classList.add("busy");
    try {
      return await post(subject, edit);
    } catch {
      say("That edit was not saved: the server does not answer. Start uavit review again.");
      change();
      return false;
    } finally {
      document.body.classList.remove("busy");
    }
  });
  return queue;
}

/** What can be done to a structure in this slice, in this frame or in all: `remove`, `restore` or nothing. */
function verbFor(name, everyFrame) {
  const moments = everyFrame ? [...state.subject.timeline.keys()] : [state.moment];
  const has = (kind) =>
    moments.map(frameAt).some(({ scan, frame }) => {
      return holds(scan?.[kind]?.[frame][state.slice], scan?.structures.indexOf(name) + 1);
    });
  if (everyFrame && verbFor(name, false)) return verbFor(name, false);
  return (has("masks") && "remove") || (has("guesses") && "restore");
}

export function toggle(structure, everyFrame) {
  const kind = structure && verbFor(structure, everyFrame);
  if (kind) send({ kind, structure, slice: state.slice, moment: everyFrame ? null : state.moment });
}

export const undo = () => send({ kind: "undo" });
export const accept = () => send({ kind: "accept" });

function showButtons({ scans }) {
  const { subject, slice } = state;
  const names = frameAt().scan?.structures ?? [];
  const several = subject.timeline.length > 1;
  if (scans && JSON.stringify(names) !== byId("structures").dataset.names) {
    byId("structures").dataset.names = JSON.stringify(names);
    const button = (name, everyFrame) => element("button", { onclick: () => toggle(name, everyFrame) });
    byId("structures").replaceChildren(
      ...names.flatMap((name) => [element("span", {}, swatch(name), name), button(name, false), button(name, true)]),
    );
    const brushes = names.map((name) => new Option(`Brush: ${name}`, `brush ${name}`));
    byId("tool").replaceChildren(new Option("Move", "move"), ...brushes, new Option("Eraser", "erase"));
  }
  byId("structures").querySelectorAll("button").forEach((button, n) => {
    const [name, everyFrame] = [names[n >> 1], n % 2 === 1];
    const verb = verbFor(name, everyFrame);
    const words = verb === "remove" ? "Remove" : "Restore";
    button.textContent = everyFrame ? `${words} in all frames` : words;
    button.setAttribute("aria-label", `${words} ${name}${everyFrame ? " in all frames" : ""}`);
    button.disabled = !verb;
    button.style.visibility = everyFrame && !several ? "hidden" : "";
  });
  byId("edit-title").textContent = `Correct slice ${slice + 1}, ${frameName()}`;
  byId("phases").hidden = !several || !subject.beats;
  byId("set-ed").disabled = byId("set-es").disabled = [subject.ed, subject.es].includes(state.moment);
  Object.assign(byId("undo"), { disabled: !subject.lastEdit, title: `Undo: ${subject.lastEdit ?? "nothing"} (Z)` });
  byId("accept").disabled = Boolean(subject.accepted);
  byId("large").classList.toggle("painting", byId("tool").value !== "move");
}

/** `move`, `erase`, or `brush` for the next structure's. */
export function chooseTool(kind) {
  const tool = byId("tool");
  const fitting = [...tool.options].filter((option) => option.value.startsWith(kind));
  tool.value = (fitting.find((option) => option.index > tool.selectedIndex) ?? fitting[0]).value;
  change();
}

function extendStroke(event) {
  const [canvas, { scan }] = [byId("large"), frameAt()];
  const [, , rows, columns] = scan.shape;
  const matrix = placement(canvas, scan, look(true).field);
  const onCanvas = { x: event.offsetX * devicePixelRatio, y: event.offsetY * devicePixelRatio };
  const to = matrix.inverse().transformPoint(onCanvas);
  const [from, radius, context] = [stroke.last ?? to, byId("size").valueAsNumber / 2 + 0.21, canvas.getContext("2d")];
  const steps = Math.ceil(2 * Math.hypot(to.x - from.x, to.y - from.y)) + 1;
  context.setTransform(matrix);
  context.fillStyle = stroke.structure ? `${cohort.colours[stroke.structure]}99` : "#00000099";
  for (let step = 1; step <= steps; step++) {
    const [x, y] = ["x", "y"].map((axis) => from[axis] + ((to[axis] - from[axis]) * step) / steps);
    for (let row = Math.max(0, Math.floor(y - radius)); row < Math.min(rows, y + radius); row++) {
      for (let column = Math.max(0, Math.floor(x - radius)); column < Math.min(columns, x + radius); column++) {
        if (Math.hypot(column + 0.5 - x, row + 0.5 - y) > radius || stroke.pixels.has(row * columns + column)) continue;
        stroke.pixels.add(row * columns + column);
        context.fillRect(column, row, 1, 1);
      }
    }
  }
  stroke.last = to;
}

function startStroke(event) {
  const tool = byId("tool").value;
  if (event.button !== 0 || tool === "move" || !frameAt().scan) return;
  play(false);
  const structure = tool === "erase" ? null : tool.slice("brush ".length);
  stroke = { structure, slice: state.slice, moment: state.moment, pixels: new Set() };
  extendStroke(event);
}

function endStroke() {
  if (stroke?.pixels.size) {
    const { structure, slice, moment, pixels } = stroke;
    send({ kind: "paint", structure, slice, moment, pixels: [...pixels] });
  }
  stroke = null;
}

export function startEditing() {
  onChange(showButtons);
  byId("undo").onclick = undo;
  byId("tool").onchange = () => change();
  byId("set-ed").onclick = () => send({ kind: "ED", moment: state.moment });
  byId("set-es").onclick = () => send({ kind: "ES", moment: state.moment });
  byId("large").addEventListener("pointerdown", startStroke);
  byId("large").addEventListener("pointermove", (event) => stroke && extendStroke(event));
  byId("large").addEventListener("lostpointercapture", endStroke);
}
