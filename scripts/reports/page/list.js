// The cohort's list: search, filters and sorting.

import { cohort, inWords, linkTo, status } from "data";
import { byId, element } from "dom";

const collator = new Intl.Collator(undefined, { numeric: true });
const measured = [...cohort.measurements, { column: "doubt", label: "Doubt", decimals: 3, headline: true }].filter(
  ({ column, headline }) => headline && cohort.subjects.some((subject) => column in subject.values),
);
const columns = [
  { label: "Subject", text: true, key: (subject) => subject.name },
  { label: "Status", text: true, key: status },
  ...measured.map((measurement) => ({ ...measurement, key: (subject) => subject.values[measurement.column] })),
  { label: "Flags", text: true, key: (subject) => subject.flags.length },
];
let sorting = null;

/** The subjects as they are listed, which is the order that a review goes through them in. */
export let listed = [];

function compare(first, second) {
  const [a, b] = [first, second].map(sorting.column.key);
  if (a == null || b == null) return (a == null) - (b == null); // what is unknown stays last
  return sorting.sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function matches(subject) {
  const text = [subject.name, ...subject.flags.map((flag) => flag.text)].join(" ").toLowerCase();
  return (
    text.includes(byId("search").value.trim().toLowerCase()) &&
    (!byId("only-flagged").checked || subject.flags.length > 0) &&
    (!byId("only-unreviewed").checked || !subject.accepted)
  );
}

function row(subject) {
  const numbers = measured.map((measurement) => {
    const [value, interval] = inWords(subject, measurement);
    return element("td", {}, value, interval && element("small", {}, interval));
  });
  return element(
    "tr",
    { class: subject.flags.length > 0 && "flagged" },
    element("th", { class: "text", scope: "row" }, element("a", { href: linkTo(subject) }, subject.name)),
    element("td", { class: "text" }, element("span", { class: `badge ${status(subject)}` }, status(subject))),
    numbers,
    element("td", { class: "text" }, subject.flags.map((flag) => flag.text).join("; ")),
  );
}

function heading(column) {
  const onclick = (event) => {
    sorting = { column, sign: sorting?.column === column ? -sorting.sign : 1 };
    for (const cell of byId("table").tHead.rows[0].cells) cell.removeAttribute("aria-sort");
    event.target.closest("th").setAttribute("aria-sort", sorting.sign > 0 ? "ascending" : "descending");
    showList();
  };
  const unit = column.unit && element("small", {}, column.unit);
  return element("th", { class: column.text && "text" }, element("button", { onclick }, column.label), unit);
}

export function showList() {
  const all = cohort.subjects;
  listed = all.filter(matches);
  if (sorting) listed.sort(compare);
  byId("table").tBodies[0].replaceChildren(...listed.map(row));
  const [flagged, accepted] = [(x) => x.flags.length, (x) => x.accepted].map((test) => all.filter(test).length);
  const order = sorting
    ? `by ${sorting.column.label}, ${sorting.sign > 0 ? "rising" : "falling"}`
    : "the most urgent flags first, then by doubt";
  const counts = `${all.length} measured, ${flagged} flagged, ${accepted} accepted.`;
  byId("summary").textContent = `${counts} Showing ${listed.length}, ${order}.`;
}

export function startList() {
  listed = cohort.subjects;
  byId("title").textContent = cohort.heart ? "Heart measurements" : "Measurements";
  byId("table").tHead.append(element("tr", {}, columns.map(heading)));
  byId("faults").hidden = !cohort.faults.length;
  byId("faults").lastElementChild.append(...cohort.faults.map((cause) => element("li", {}, cause)));
  for (const id of ["search", "only-flagged", "only-unreviewed"]) byId(id).addEventListener("input", showList);
}
