// The buttons that edit. Each keeps its place and its width, whatever it says.

import { swatch } from "data";
import { byId, element } from "dom";
import { note } from "messages";
import { holds } from "outlines";
import { isCurrent, mayEdit, send, unsaved } from "server";
import { change, frameAt, frameName, onChange, phaseOf, shareAt, state } from "state";

/** What can be done to a structure in this slice of some frames: `remove`, `restore` or nothing. */
function verbFor(name, moments) {
  const has = (kind) =>
    moments.map(frameAt).some(({ scan, frame }) => {
      return holds(scan?.[kind]?.[frame][state.slice], scan?.structures.indexOf(name) + 1);
    });
  return (has("masks") && "remove") || (has("guesses") && "restore");
}

/** In all frames, it is what this frame needs. */
const verbHere = (name, everyFrame) =>
  verbFor(name, [state.moment]) || (everyFrame && verbFor(name, [...state.subject.timeline.keys()]));

/** A double click is one edit: a second Restore would go on to add what the network left out. */
function inSlice(kind, structure, everyFrame) {
  const edit = { kind, structure, slice: state.slice, moment: everyFrame ? null : state.moment };
  const last = unsaved.at(-1);
  if (last?.subject !== state.subject || JSON.stringify(last.edit) !== JSON.stringify(edit)) send(edit);
}

export function toggle(name, everyFrame) {
  const verb = name && verbHere(name, everyFrame);
  if (verb && mayEdit()) inSlice(verb, name, everyFrame);
}

function structureRow(name) {
  const tool = (kind, words) =>
    element("button", { "data-tool": kind, "data-structure": name, "aria-label": `${words} ${name}` }, words);
  const whole = { "aria-label": `Count ${name} whole`, title: "Count all of this slice, where only a share counts" };
  return element(
    "div",
    {},
    element("span", { title: name }, swatch(name), name),
    tool("trace", "Trace"),
    tool("brush", "Brush"),
    element("button", { ...whole, onclick: () => mayEdit() && inSlice("count_whole", name, false) }, "Whole"),
    [false, true].map((everyFrame) => element("button", { onclick: () => toggle(name, everyFrame) })),
  );
}

function showStructures() {
  const [box, names] = [byId("structures"), frameAt().scan?.structures ?? []];
  if (box.dataset.names !== names.join()) box.replaceChildren(...names.map(structureRow));
  box.dataset.names = names.join();
  names.forEach((name, row) => {
    const [whole, ...toggles] = [...box.children[row].children].slice(3);
    whole.disabled = shareAt(name, state.slice, state.moment) === 100;
    toggles.forEach((button, everyFrame) => {
      const verb = verbHere(name, everyFrame);
      const words = verb === "remove" ? "Remove" : "Restore";
      if (button.textContent !== words) button.textContent = words;
      button.setAttribute("aria-label", `${words} ${name}${everyFrame ? " in all frames" : ""}`);
      button.disabled = !verb || (everyFrame && state.subject.timeline.length < 2);
    });
  });
}

const hasValve = (name, moment) =>
  state.subject.valves.some((valve) => valve.points && valve.structure === name && valve.moment === moment);

function showValves() {
  const { ed, es, beats } = state.subject;
  byId("valves").hidden = !state.axes.length || !beats;
  for (const button of byId("valves").querySelectorAll("[data-tool]")) {
    const set = [ed, es].filter((moment) => hasValve(button.dataset.structure, moment));
    button.nextElementSibling.textContent = set.length ? `✓ ${set.map(phaseOf).join(" ")}` : "";
  }
  byId("clear-valve").disabled = state.tool !== "valve" || !hasValve(state.structure, state.moment);
}

function show() {
  const { subject, slice, moment } = state;
  const busy = unsaved.length > 0;
  byId("edit-title").textContent = `Correct slice ${slice + 1}, ${frameName()}`;
  byId("edit-box").inert = !isCurrent();
  showStructures();
  showValves();
  byId("phases").hidden = subject.timeline.length < 2 || !subject.beats;
  byId("set-ed").disabled = byId("set-es").disabled = [subject.ed, subject.es].includes(moment);
  for (const [kind, words] of [["undo", "Undo (Z)"], ["redo", "Redo (Shift Z)"]]) {
    byId(kind).disabled = !isCurrent() || !(subject[kind] || busy);
    byId(kind).title = `${words}: ${subject[kind] ?? "nothing"}`;
  }
  byId("accept").disabled = !isCurrent() || Boolean(subject.accepted || subject.excluded) || state.scans.includes(null);
  Object.assign(byId("exclude"), { disabled: !isCurrent(), textContent: subject.excluded ? "Include" : "Exclude" });
}

/** For an edit of the whole subject, in which the frame plays no part. */
function mayDecide() {
  change({ playing: false });
  return mayEdit();
}

function accept() {
  const waiting = unsaved.findLast(({ subject }) => subject === state.subject);
  if (waiting && waiting.edit.kind !== "accept") note("Not accepted: your last edit is not shown yet.");
  if (!waiting && mayDecide()) send({ kind: "accept" });
}

function exclude() {
  if (!mayDecide()) return;
  if (state.subject.excluded) return send({ kind: "include" });
  byId("reason").value = "";
  byId("excluding").showModal();
}

export function startCorrections() {
  onChange(show);
  const edits = {
    "set-ed": () => ({ kind: "ED", moment: state.moment }),
    "set-es": () => ({ kind: "ES", moment: state.moment }),
    swap: () => ({ kind: "swap_phases" }),
    "clear-valve": () => ({ kind: "valve", structure: state.structure, moment: state.moment, points: null }),
  };
  for (const [id, edit] of Object.entries(edits)) byId(id).onclick = () => mayEdit() && send(edit());
  for (const kind of ["undo", "redo"]) byId(kind).onclick = () => mayDecide() && send({ kind });
  byId("accept").onclick = accept;
  byId("exclude").onclick = exclude;
  byId("excluding").onsubmit = () => send({ kind: "exclude", reason: byId("reason").value });
  byId("keep").onclick = () => byId("excluding").close();
}
