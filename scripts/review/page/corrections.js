// The buttons that edit. Each keeps its place and its width, whatever it says.

import { swatch } from "data";
import { byId, element } from "dom";
import { note } from "messages";
import { holds } from "outlines";
import { isCurrent, mayEdit, send, unsavedOf } from "server";
import { change, frameAt, frameName, onChange, state, unsureAt } from "state";

// Each has a place of its own, so that the second half of a slow double click cannot take the first back.
const IN_SLICE = [false, true].flatMap((everyFrame) => ["remove", "restore"].map((verb) => ({ verb, everyFrame })));
let toExclude = null; // the subject that the reason is asked for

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
  if (mayEdit() && JSON.stringify(unsavedOf(state.subject).at(-1)?.edit) !== JSON.stringify(edit)) send(edit);
}

export function toggle(name, everyFrame) {
  const verb = name && verbHere(name, everyFrame);
  if (verb) inSlice(verb, name, everyFrame);
}

/** At the base, the LV's wall goes in or out with its cavity. At the apex there is wall beyond the cavity. */
function withItsWall(name) {
  const { bySlice, baseFirst } = state.subject;
  const { volumes } = bySlice.find((own) => own.structure === name && own.moment === state.moment);
  const middle = (volumes.findIndex(Boolean) + volumes.findLastIndex(Boolean)) / 2;
  const isBasal = baseFirst === state.slice < middle;
  return isBasal && name === "LV" && frameAt().scan?.structures.includes("MYO") ? "LV,MYO" : name;
}

/** A doubtful slice is in with `restore` and out with `remove`, whichever way the network had it. */
export function settle(verb) {
  const doubtful = unsureAt(state.slice, state.moment);
  if (doubtful.length) inSlice(verb, withItsWall(doubtful[0]), false);
  else note("The network is in no doubt about this slice. Remove and Restore work on any.");
}

function structureRow(name) {
  const tool = (kind, words) =>
    element("button", { "data-tool": kind, "data-structure": name, "aria-label": `${words} ${name}` }, words);
  const inOrOut = ({ verb, everyFrame }) => {
    const words = verb === "remove" ? "Remove" : "Restore";
    const label = `${words} ${name}${everyFrame ? " in all frames" : ""}`;
    return element("button", { "aria-label": label, onclick: () => inSlice(verb, name, everyFrame) }, words);
  };
  const title = element("span", { title: name }, swatch(name), name);
  return element("div", {}, title, tool("trace", "Trace"), tool("brush", "Brush"), IN_SLICE.map(inOrOut));
}

function showStructures() {
  const [box, names] = [byId("structures"), frameAt().scan?.structures ?? []];
  if (box.dataset.names !== names.join()) box.replaceChildren(...names.map(structureRow));
  box.dataset.names = names.join();
  names.forEach((name, row) => {
    const isDoubtful = unsureAt(state.slice, state.moment).includes(name);
    IN_SLICE.forEach(({ verb, everyFrame }, n) => {
      const isPossible = verb === verbHere(name, everyFrame) || (isDoubtful && !everyFrame);
      box.children[row].children[3 + n].disabled = !isPossible || (everyFrame && state.subject.timeline.length < 2);
    });
  });
}

/** Whether the subject will be `accepted` and `excluded`, once what waits is saved. */
function decided() {
  const kinds = unsavedOf(state.subject).map(({ edit }) => edit.kind);
  const inOrOut = kinds.findLast((kind) => ["exclude", "include"].includes(kind));
  return {
    accepted: kinds.length ? kinds.at(-1) === "accept" : Boolean(state.subject.accepted),
    excluded: inOrOut ? inOrOut === "exclude" : Boolean(state.subject.excluded),
  };
}

function show() {
  const { subject, slice, moment } = state;
  const busy = unsavedOf(subject).length > 0;
  byId("edit-title").textContent = `Correct slice ${slice + 1}, ${frameName()}`;
  byId("edit-box").inert = !isCurrent();
  showStructures();
  byId("phases").hidden = subject.timeline.length < 2 || !subject.beats;
  byId("set-ed").disabled = byId("set-es").disabled = [subject.ed, subject.es].includes(moment);
  for (const [kind, words] of [["undo", "Undo (Z)"], ["redo", "Redo (Shift Z)"]]) {
    byId(kind).disabled = !isCurrent() || !(subject[kind] || busy);
    byId(kind).title = `${words}: ${subject[kind] ?? "nothing"}`;
  }
  const { accepted, excluded } = decided();
  byId("accept").disabled = !isCurrent() || accepted || excluded || state.scans.includes(null);
  Object.assign(byId("exclude"), { disabled: !isCurrent(), textContent: excluded ? "Include" : "Exclude" });
}

/** For an edit of the whole subject, in which the frame plays no part. */
function mayDecide() {
  change({ playing: false });
  return mayEdit();
}

function exclude() {
  if (!mayDecide()) return;
  if (decided().excluded) return send({ kind: "include" });
  toExclude = state.subject;
  byId("to-exclude").textContent = toExclude.name;
  byId("reason").value = "";
  byId("excluding").showModal();
}

export function startCorrections() {
  onChange(show);
  const edits = {
    "set-ed": () => ({ kind: "ED", moment: state.moment }),
    "set-es": () => ({ kind: "ES", moment: state.moment }),
    swap: () => ({ kind: "swap_phases" }),
  };
  for (const [id, edit] of Object.entries(edits)) byId(id).onclick = () => mayEdit() && send(edit());
  for (const kind of ["undo", "redo", "accept"]) byId(kind).onclick = () => mayDecide() && send({ kind });
  byId("exclude").onclick = exclude;
  byId("excluding").onsubmit = () => send({ kind: "exclude", reason: byId("reason").value }, toExclude);
  byId("keep").onclick = () => byId("excluding").close();
}
