// The cohort that the page was given, and the words and addresses of its subjects.

import { byId, element } from "dom";

export const blankPage = document.documentElement.cloneNode(true); // before anything is drawn on it
export const cohort = JSON.parse(byId("data").textContent);

let token = new URLSearchParams(location.search).get("token");

/** The server answers nothing without the token of the page's own address. */
export const addressOf = (path, query = {}) => (token ? `${path}?${new URLSearchParams({ ...query, token })}` : path);

/** The address holds the list's search, filters and order, and the open subject's name, slice and frame. */
export const placeInAddress = () => new URLSearchParams(location.hash.slice(1));

/** The present place with these values, and without those that are empty. */
export function linkTo(values) {
  const place = Object.entries({ ...Object.fromEntries(placeInAddress()), ...values });
  return `#${new URLSearchParams(place.filter(([, value]) => value))}`;
}

export const linkToSubject = (subject) => linkTo({ subject: subject?.name, slice: null, frame: null });

/** What is `kept` outlives a reload, and is no part of a link. */
export function remember(values, kept = history.state) {
  history.replaceState(kept, "", addressOf("") + linkTo(values));
}

export function useToken(fresh) {
  token = fresh;
  remember({});
}

export const subjectNamed = (name) => cohort.subjects.find((subject) => subject.name === name);

/** The patient's subjects, in the order of their visits. */
export function visitsOf(subject) {
  const own = cohort.subjects.filter(({ patient }) => patient && patient === subject.patient);
  return own.length ? own.sort((a, b) => a.visit - b.visit) : [subject];
}

export function visitName({ name, visit, days_from_first: days }) {
  return [visit && `Visit ${visit}`, days != null && `day ${days}`, name].filter(Boolean).join(", ");
}

const unread = new Map();
for (const fault of cohort.faults) unread.set(fault.subject, [...(unread.get(fault.subject) ?? []), fault]);

/** With those of its files that could not be read, as in the table. */
export function flagsOf(subject) {
  const asFlag = ({ brief }) => ({ text: `not read: ${brief}`, slices: [], moments: [] });
  return [...subject.flags, ...(unread.get(subject.name) ?? []).map(asFlag)];
}

export function status(subject) {
  if (subject.excluded) return "excluded";
  if (subject.accepted) return "accepted";
  return subject.edited.length ? "edited" : "unreviewed";
}

/** A measurement's value and its interval, as text. */
export function inWords(subject, { column, decimals }) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => subject.values[column + end]?.toFixed(decimals));
  return [value ?? "", low ? `${low} to ${high}` : ""];
}

/** A value's normal range in words, and an arrow if it lies outside as the table rounds it. */
export function normalRange(subject, column) {
  const [[low, high], value] = [subject.reference[column] ?? [], Number(subject.values[column]?.toFixed(2))];
  if (low === undefined) return {};
  const [words, arrow] = [`normal ${low} to ${high}`, (value < low && "↓") || (value > high && "↑")];
  return { words, mark: arrow && element("b", { class: "mark", title: "Outside the normal range" }, arrow) };
}

/** Where a volume or a mass stands without its index for the body's surface, it bears that one's mark. */
export const markOf = (subject, column) =>
  normalRange(subject, column).mark || normalRange(subject, `${column}_m2`).mark;

export const swatch = (name) => element("span", { class: "key", style: `background: ${cohort.colours[name]}` });
