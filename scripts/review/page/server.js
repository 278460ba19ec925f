// Talking to `uavit review`. Edits wait in a queue until they are saved, and the tab knows when it is out of date.

import { addressOf, cohort } from "data";
import { loadViews } from "files";
import { alarm, note, warn } from "messages";
import { change, goTo, isDrawing, state } from "state";

const POLL_MS = 2000;
const OF_WHAT_WAS_SEEN = ["accept", "undo", "redo"]; // these are never made on a subject that has changed since
const SILENCES = {
  stopped: "The server does not answer. Start uavit review again, and open the address that it prints.",
  restarted: "uavit review was started again. Open the new address that it printed.",
};

/** The edits that the page does not show yet, each with its `subject`. The first is on its way. */
export const unsaved = [];
const outdated = new Set(); // the names of the subjects that were changed elsewhere
let silence = null;
let sending = null;
let exchanges = 0; // a poll that crosses another exchange says nothing
let stamp = null;

const heldBack = () => unsaved.find(({ subject }) => outdated.has(subject.name))?.subject;
export const isCurrent = () => !silence && !heldBack() && !outdated.has(state.subject?.name);

export function showTrouble() {
  const count = unsaved.length;
  const waiting = count ? ` ${count === 1 ? "1 edit is" : `${count} edits are`} not saved.` : "";
  const subject = heldBack() ?? (outdated.has(state.subject?.name) && state.subject);
  if (silence) {
    alarm("server", SILENCES[silence] + waiting);
  } else if (subject) {
    const [keep, drop] = [true, false].map((saving) => () => catchUp(subject, saving));
    const actions = count ? { "Refresh and save": keep, "Refresh and discard": drop } : { Refresh: keep };
    alarm("server", `Out of date: ${subject.name} was changed elsewhere.${waiting}`, actions);
  } else {
    const stale = !state.subject && outdated.size > 0;
    alarm("server", stale && "Out of date: results were changed elsewhere.", { Refresh: () => location.reload() });
  }
  document.body.classList.toggle("stale", !isCurrent());
  document.body.classList.toggle("busy", count > 0 && isCurrent());
}

/** The server's answer, or null if there is none. */
async function ask(path, query, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(addressOf(path, query), post).catch(() => null);
  silence = !response ? "stopped" : response.status === 403 && "restarted";
  return silence ? null : response.json().catch(() => ({ error: "the server failed; its terminal says why" }));
}

/** A subject's numbers and its revision change only together with the masks that are on the screen. */
async function adopt(subject, { rank, ...described }) {
  const views = state.subject === subject && (await loadViews(described));
  exchanges++;
  Object.assign(subject, described);
  cohort.subjects.splice(rank, 0, ...cohort.subjects.splice(cohort.subjects.indexOf(subject), 1));
  outdated.delete(subject.name);
  if (!views || state.subject !== subject) return {};
  if (views.scans.includes(null)) outdated.add(subject.name); // a later edit has replaced their file already
  return { subject, ...views };
}

/** Whether the server answers. */
export async function refresh(subject) {
  const answer = await ask("subject", { name: subject.name });
  if (answer?.error) warn(`${subject.name}: ${answer.error}.`);
  if (answer?.revision) change(await adopt(subject, answer));
  showTrouble();
  return Boolean(answer);
}

async function catchUp(subject, saving) {
  if (isDrawing()) return;
  if (!saving) unsaved.length = 0;
  await refresh(subject);
  saveAll();
}

function showStep(kind, { words, slices, moments }) {
  const nearest = (places, now) => (places.length && !places.includes(now) ? places[0] : now);
  goTo({ slice: nearest(slices, state.slice), moment: nearest(moments, state.moment) });
  note(`${kind === "undo" ? "Undone" : "Redone"}: ${words}.`);
}

async function saveFirst() {
  const [{ subject, edit }] = unsaved;
  const answer = await ask("edit", {}, { ...edit, subject: subject.name, revision: subject.revision });
  if (!answer || answer.stale) {
    if (answer) outdated.add(subject.name);
    unsaved.splice(0, Infinity, ...unsaved.filter((own) => !OF_WHAT_WAS_SEEN.includes(own.edit.kind)));
    return change();
  }
  const shown = answer.subject ? await adopt(subject, answer.subject) : {};
  unsaved.shift();
  change(shown);
  if (answer.error) warn(`${subject.name}: ${answer.error}.`, edit.kind);
  else if (edit.kind === "valve") alarm(edit.kind); // a second try mends a refused valve, but no stroke mends another
  if (answer.note) note(`No edit: ${answer.note}.`);
  if (answer.step && shown.subject) showStep(edit.kind, answer.step);
}

async function sendEach() {
  while (unsaved.length && !silence && !heldBack()) await saveFirst();
}

/** Each edit names the revision that the last one left, so they go one after another. */
export function saveAll() {
  sending ??= sendEach().finally(() => {
    sending = null;
    showTrouble();
  });
  return sending;
}

export function send(edit) {
  note();
  unsaved.push({ subject: state.subject, edit });
  change();
  showTrouble();
  saveAll();
}

/** Whether the reader sees the place that an edit would change. If not, it says why. */
export function mayEdit() {
  if (isDrawing() || state.opening || !isCurrent()) return false;
  if (!state.playing) return true;
  change({ playing: false });
  note("Paused, and nothing was changed. Choose the frame first.");
  return false;
}

async function poll() {
  if (document.hidden || sending) return;
  const [before, wasCurrent] = [exchanges, isCurrent()];
  const answer = await ask("revisions", { since: stamp });
  if (answer?.revisions && before === exchanges && !sending) {
    stamp = answer.stamp;
    const [now, here] = [answer.revisions, cohort.subjects.map((x) => [x.name, x.revision])].map((x) => new Map(x));
    outdated.clear();
    for (const name of [...now.keys(), ...here.keys()]) if (now.get(name) !== here.get(name)) outdated.add(name);
  }
  if (isCurrent() !== wasCurrent) change();
  await saveAll();
}

export function startServer() {
  setInterval(poll, POLL_MS);
  addEventListener("focus", poll);
  document.addEventListener("visibilitychange", poll);
  addEventListener("beforeunload", (event) => (unsaved.length || state.gesture) && event.preventDefault());
}
