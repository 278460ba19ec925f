// Edits wait in a queue until they are saved, and the tab knows when it is out of date.

import { ask, silence } from "connection";
import { cohort, subjectNamed } from "data";
import { byId } from "dom";
import { loadViews } from "files";
import { showList } from "list";
import { alarm, clearWarnings, note, warn } from "messages";
import { change, frameName, goTo, isDrawing, state } from "state";

const POLL_MS = 1000;
const MOST_NAMED = 6;
const OF_WHAT_WAS_SEEN = ["accept", "undo", "redo"]; // these are never made on a subject that has changed unseen
const SILENCES = {
  stopped: (port) => `The server does not answer. Keep this tab, and start it as before, on port ${port}.`,
  stranger: (port) => `Port ${port} now serves another folder, read or reader. Keep this tab, and start the old one.`,
};
const VERBS = { ED: "set ED", ES: "set ES", swap_phases: "swap ED and ES", valve: "valve of" };

/** The edits that the page does not show yet, each with its `subject`, `id` and `words`. The first is on its way. */
export const unsaved = [];
const outdated = new Set(); // the names of the subjects that were changed elsewhere
let failure = null; // why the first edit could not be written
let sending = null;
let polling = false;
let exchanges = 0; // a poll that crosses another exchange says nothing
let stamp = null;

export const unsavedOf = (subject) => unsaved.filter((own) => own.subject === subject);
const heldBack = () => unsaved.find(({ subject }) => outdated.has(subject.name))?.subject;
export const isCurrent = () => !heldBack() && !outdated.has(state.subject?.name);

function drop(entries) {
  unsaved.splice(0, Infinity, ...unsaved.filter((own) => !entries.includes(own)));
  if (!unsaved.length) failure = null;
}

function whatIsUnsaved() {
  const named = unsaved.slice(0, MOST_NAMED).map(({ subject, words }) => `${words} (${subject.name})`);
  const count = unsaved.length === 1 ? "1 edit is" : `${unsaved.length} edits are`;
  return named.length ? ` ${count} not saved: ${named.join("; ")}${unsaved.length > MOST_NAMED ? "; …" : "."}` : "";
}

export function showTrouble() {
  const subject = heldBack() ?? (outdated.has(state.subject?.name) && state.subject);
  if (silence) {
    alarm("server", SILENCES[silence](cohort.server.port) + whatIsUnsaved());
  } else if (subject) {
    const [keep, discard] = [true, false].map((saving) => () => catchUp(subject, saving));
    const actions = heldBack() ? { "Refresh and save": keep, "Refresh and discard": discard } : { Refresh: keep };
    alarm("server", `Out of date: ${subject.name} was changed elsewhere.${whatIsUnsaved()}`, actions);
  } else if (failure) {
    alarm("server", `Saving failed, and is tried again: ${failure}.${whatIsUnsaved()}`, { Discard: giveUp });
  } else {
    const stale = !state.subject && outdated.size > 0;
    alarm("server", stale && "Out of date: results were changed elsewhere.", { Refresh: () => location.reload() });
  }
  byId("saving").textContent = unsaved.length ? `Saving${unsaved.length > 1 ? ` ${unsaved.length} edits` : ""}…` : "";
  document.body.classList.toggle("stale", !isCurrent());
  document.body.classList.toggle("busy", unsaved.length > 0 && isCurrent());
}

/** A subject's numbers and its revision change only together with the masks on the screen, or else it is null. */
async function adopt(subject, { rank, visits, ...described }) {
  const views = state.subject === subject && (await loadViews(described));
  if (views && views.scans.includes(null) && !state.scans.includes(null)) return null;
  exchanges++;
  Object.assign(subject, described);
  for (const [name, changes] of visits) Object.assign(subjectNamed(name) ?? {}, changes);
  cohort.subjects.splice(rank, 0, ...cohort.subjects.splice(cohort.subjects.indexOf(subject), 1));
  outdated.delete(subject.name);
  if (!state.subject && !state.opening) showList();
  return views && state.subject === subject ? { subject, ...views } : {};
}

/** Whether the server answers. */
export async function refresh(subject) {
  const answer = await ask("subject", { name: subject.name, revision: subject.revision });
  if (answer?.error || answer?.failed) warn(`${subject.name}: ${answer.error ?? answer.failed}.`);
  if (answer?.revision) change((await adopt(subject, answer)) ?? {});
  showTrouble();
  return Boolean(answer);
}

async function catchUp(subject, saving) {
  if (isDrawing()) return;
  if (!saving) drop(unsavedOf(subject));
  await refresh(subject);
  saveAll();
}

async function giveUp() {
  await sending;
  drop([...unsaved]);
  change();
  showTrouble();
}

/** The news that an acceptance was not made stays until it is dismissed, or the subject is accepted. */
function dropWhatRestsOnIt(subject, why) {
  const dropped = unsavedOf(subject).filter(({ edit }) => OF_WHAT_WAS_SEEN.includes(edit.kind));
  const topic = `accept ${subject.name}`;
  if (dropped.some(({ edit }) => edit.kind === "accept")) {
    alarm(topic, `${subject.name} is not accepted: ${why}.`, { OK: () => alarm(topic) });
  }
  drop(dropped);
}

function showStep(kind, { words, slices, moments }) {
  const nearest = (places, now) => (places.length && !places.includes(now) ? places[0] : now);
  goTo({ slice: nearest(slices, state.slice), moment: nearest(moments, state.moment) });
  note(`${kind === "undo" ? "Undone" : "Redone"}: ${words}.`);
}

/** Whether the next may follow. An edit that is sent again has its old `id`, and so is made once. */
async function saveFirst() {
  const [first] = unsaved;
  const { subject, edit, id, words } = first;
  const answer = await ask("edit", {}, { ...edit, id, subject: subject.name, revision: subject.revision });
  failure = answer?.failed;
  if (!answer || failure) return false;
  if (answer.stale) {
    if (answer.made) drop([first]);
    outdated.add(subject.name);
    dropWhatRestsOnIt(subject, "it was changed elsewhere");
    change();
    return true;
  }
  const shown = answer.subject ? await adopt(subject, answer.subject) : {};
  if (!shown) return false;
  if (answer.error) dropWhatRestsOnIt(subject, edit.kind === "accept" ? answer.error : "an edit before was refused");
  if (answer.error && edit.kind !== "accept") warn(`Not saved: ${words} (${subject.name}): ${answer.error}.`, id);
  drop([first]);
  change(shown);
  if (answer.note) note(`No edit: ${answer.note}.`);
  if (answer.step && shown.subject) showStep(edit.kind, answer.step);
  return true;
}

async function sendEach() {
  while (unsaved.length && !heldBack() && (await saveFirst())) showTrouble();
}

/** Each edit names the revision that the last one left, so they go one after another. */
export function saveAll() {
  sending ??= sendEach().finally(() => {
    sending = null;
    showTrouble();
  });
  return sending;
}

function inWords({ kind, structure, slice, moment }) {
  const verb = kind === "paint" && !structure ? "erase" : (VERBS[kind] ?? kind);
  const place = [slice >= 0 && `slice ${slice + 1}`, moment != null && frameName(moment).replace("Frame", "frame")];
  return [verb, structure, place.some(Boolean) && `in ${place.filter(Boolean).join(" of ")}`].filter(Boolean).join(" ");
}

export function send(edit, subject = state.subject) {
  note();
  clearWarnings();
  if (edit.kind === "accept") alarm(`accept ${subject.name}`);
  unsaved.push({ subject, edit, id: crypto.randomUUID(), words: inWords(edit) });
  change();
  showTrouble();
  saveAll();
}

/** Whether the reader sees the place that an edit would change. If not, it says why. */
export function mayEdit() {
  if (state.opening) warn(`Nothing was changed, as ${state.opening.subject.name} was not open yet.`);
  if (isDrawing() || state.opening || !isCurrent()) return false;
  if (!state.playing) return true;
  change({ playing: false });
  note("Paused, and nothing was changed. Choose the frame first.");
  return false;
}

async function compareRevisions() {
  const [before, wasCurrent] = [exchanges, isCurrent()];
  const answer = await ask("revisions", { since: stamp });
  if (answer?.revisions && before === exchanges && !unsaved.length) {
    stamp = answer.stamp;
    const [now, here] = [answer.revisions, cohort.subjects.map((x) => [x.name, x.revision])].map((x) => new Map(x));
    outdated.clear();
    for (const name of [...now.keys(), ...here.keys()]) if (now.get(name) !== here.get(name)) outdated.add(name);
  }
  if (isCurrent() !== wasCurrent) change();
}

/** A tab that is out of sight still saves what waits. */
async function poll() {
  if (polling) return;
  polling = true;
  if (!document.hidden && (!unsaved.length || heldBack())) await compareRevisions();
  await saveAll();
  polling = false;
}

export function startServer() {
  setInterval(poll, POLL_MS);
  addEventListener("focus", poll);
  document.addEventListener("visibilitychange", poll);
  addEventListener("beforeunload", (event) => (unsaved.length || state.gesture) && event.preventDefault());
}
