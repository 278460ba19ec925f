// The cohort that the page was given, and the words and addresses of its subjects.

import { byId, element } from "dom";

export const blankPage = document.documentElement.cloneNode(true); // before anything is drawn on it
export const cohort = JSON.parse(byId("data").textContent);

const token = new URLSearchParams(location.search).get("token");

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

export const remember = (values) => history.replaceState(null, "", linkTo(values));

const unread = new Map();
for (const fault of cohort.faults) unread.set(fault.subject, [...(unread.get(fault.subject) ?? []), fault]);

/** With those of its files that could not be read, as in the table. */
export function flagsOf(subject) {
  const asFlag = ({ text }) => ({ text: `not read: ${text}`, slices: [], moments: [] });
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

export const swatch = (name) => element("span", { class: "key", style: `background: ${cohort.colours[name]}` });
