// The cohort's list: search, filters and sorting, which are all kept in the address.

import { addressOf, cohort, flagsOf, inWords, linkToSubject, markOf } from "data";
import { placeInAddress, remember, status } from "data";
import { byId, element } from "dom";

const collator = new Intl.Collator(undefined, { numeric: true });
const doubt = { column: "doubt", label: "Doubt", decimals: 3, headline: true, meaning: cohort.meanings.doubt };
const measured = [...cohort.measurements, doubt].filter(
  ({ column, headline }) => headline && cohort.subjects.some((subject) => column in subject.values),
);
const columns = [
  { column: "subject", label: "Subject", text: true, key: (subject) => subject.name },
  { column: "status", label: "Status", text: true, key: status },
  ...measured.map((measurement) => ({ ...measurement, key: (subject) => subject.values[measurement.column] })),
  { column: "flags", label: "Flags", text: true, key: (x) => flagsOf(x).length, meaning: cohort.meanings.flags },
];
const FILTERS = {
  flagged: (subject) => flagsOf(subject).length > 0,
  unreviewed: (subject) => !subject.accepted && !subject.excluded,
};

const visitCounts = new Map();
for (const { patient } of cohort.subjects) visitCounts.set(patient, (visitCounts.get(patient) ?? 0) + 1);

/** The subjects as they were last listed, which is the order that a review goes through them in. */
export let listed = [];

function compare(a, b) {
  if (a == null || b == null) return (a == null) - (b == null);
  return typeof a === "number" ? a - b : collator.compare(a, b);
}

/** What is unknown stays last. */
const byColumn = ({ key }, sign) => (first, second) => {
  const [a, b] = [first, second].map(key);
  return (a == null || b == null ? 1 : sign) * compare(a, b);
};

function sorting() {
  const sort = placeInAddress().get("sort") ?? "";
  return { column: columns.find(({ column }) => column === sort.replace(/^-/, "")), sign: sort[0] === "-" ? -1 : 1 };
}

export function chooseListed() {
  const [place, { column, sign }] = [placeInAddress(), sorting()];
  const sought = (place.get("search") ?? "").trim().toLowerCase();
  const matches = (subject) => {
    const { name, patient_id, study_date, reader, excluded } = subject;
    const words = [name, patient_id, study_date, reader, excluded, ...flagsOf(subject).map((flag) => flag.text)];
    const passes = ([filter, test]) => !place.has(filter) || test(subject);
    return words.join(" ").toLowerCase().includes(sought) && Object.entries(FILTERS).every(passes);
  };
  listed = cohort.subjects.filter(matches);
  if (column) listed.sort(byColumn(column, sign));
}

/** After a reload, the open subject stands before the one that was `next`, whatever its review has made of it. */
export function keepPlaceInList(subject, kept) {
  if (!subject || !kept) return;
  listed = listed.filter((own) => own !== subject);
  const next = listed.findIndex((own) => own.name === kept.next);
  listed.splice(next < 0 ? listed.length : next, 0, subject);
}

function row(subject) {
  const small = (text) => text && element("small", {}, text);
  const numbers = measured.map((measurement) => {
    const [value, interval] = inWords(subject, measurement);
    const mark = markOf(subject, measurement.column);
    return element("td", { "data-label": value && measurement.label }, mark, value, small(interval));
  });
  const link = element("a", { href: linkToSubject(subject) }, subject.name);
  const visit = visitCounts.get(subject.patient) > 1 && subject.visit && `visit ${subject.visit}`;
  const patient = [subject.patient_id !== subject.name && subject.patient_id, visit].filter(Boolean).join(", ");
  const badge = element("span", { class: `badge ${status(subject)}` }, status(subject));
  const remarks = [subject.excluded && `Excluded: ${subject.excluded}`, ...flagsOf(subject).map((flag) => flag.text)];
  return element(
    "tr",
    { class: FILTERS.flagged(subject) && "flagged" },
    element("th", { class: "text", scope: "row" }, link, small(patient)),
    element("td", { class: "text" }, badge, small(subject.reader)),
    numbers,
    element("td", { class: "text" }, remarks.filter(Boolean).map((text) => element("div", {}, text))),
  );
}

function heading({ column, label, unit, text, meaning }) {
  const onclick = () => relist({ sort: placeInAddress().get("sort") === column ? `-${column}` : column });
  const button = element("button", { onclick, title: meaning }, label);
  return element("th", { class: text && "text" }, button, unit && element("small", {}, unit));
}

export function showList() {
  const [all, place, { column, sign }] = [cohort.subjects, placeInAddress(), sorting()];
  chooseListed();
  byId("search").value = place.get("search") ?? "";
  for (const filter in FILTERS) byId(filter).checked = place.has(filter);
  [...byId("table").tHead.rows[0].cells].forEach((cell, n) => {
    cell.setAttribute("aria-sort", columns[n] === column ? (sign > 0 ? "ascending" : "descending") : "none");
  });
  byId("table").tBodies[0].replaceChildren(...listed.map(row));
  const count = (state) => all.filter((subject) => status(subject) === state).length;
  const counts = [`${all.length} measured`, `${all.filter(FILTERS.flagged).length} flagged`];
  counts.push(`${count("accepted")} accepted`, `${count("excluded")} excluded`);
  const way = sign > 0 ? "rising" : "falling";
  const order = column ? `by ${column.label}, ${way}` : "the most urgent flags first, then by doubt";
  byId("unsort").hidden = !column;
  byId("links").replaceChildren(...cohort.links.map((file) => element("a", { href: addressOf(file) }, file)));
  byId("summary").textContent = `${counts.join(", ")}. Showing ${listed.length}, ${order}.`;
}

function relist(values) {
  remember(values);
  showList();
}

export function startList() {
  byId("title").textContent = cohort.heart ? "Heart measurements" : "Measurements";
  byId("table").tHead.append(element("tr", {}, columns.map(heading)));
  byId("faults").hidden = !cohort.faults.length;
  for (const { text, brief } of cohort.faults) {
    const items = [element("li", { class: "screen" }, text), element("li", { class: "paper" }, brief)];
    byId("faults").lastElementChild.append(...items);
  }
  byId("unsort").onclick = () => relist({ sort: null });
  for (const source of document.querySelectorAll(".ranges span")) source.textContent = cohort.rangesFrom;
  document.body.classList.toggle("ranged", cohort.subjects.some(({ reference }) => Object.keys(reference).length));
  const term = ({ label, meaning }) => element("div", {}, element("dt", {}, label), element("dd", {}, meaning));
  byId("glossary").append(...measured.map(term));
  const calibrations = new Set(cohort.subjects.map((subject) => subject.calibration ?? "none"));
  byId("calibrations").textContent = [...calibrations].join("; ");
  byId("search").oninput = ({ target }) => relist({ search: target.value });
  for (const filter in FILTERS) byId(filter).oninput = ({ target }) => relist({ [filter]: target.checked && "yes" });
}
