// A subject in words and numbers: its flags, its measurements, and where they come from.

import { cohort, flagsOf, inWords, linkTo, markOf, normalRange, status, visitsOf } from "data";
import { byId, element } from "dom";
import { frameName, goTo, onChange, phaseOf, state } from "state";

const MOST_PLACES = 8;
let listedFor = null;

function linkToPlace(place, words) {
  const onclick = (event) => {
    event.preventDefault();
    goTo(place);
    byId("large").scrollIntoView({ block: "nearest" });
  };
  const href = linkTo({ slice: place.slice + 1, frame: place.moment + 1 });
  return element("a", { href, onclick }, words);
}

function nameOf({ slice, moment }) {
  const frame = moment >= 0 && (phaseOf(moment) ?? frameName(moment).toLowerCase());
  return [slice >= 0 && `slice ${slice + 1}`, frame].filter(Boolean).join(" ");
}

/** Its words lead to the first place that it names. If it names several, each has a link too. */
function flagItem({ text, structure, slices, moments }) {
  if (!slices.length && !moments.length) return element("li", {}, text);
  const some = (list) => (list.length ? list : [undefined]);
  const places = some(moments).flatMap((moment) => some(slices).map((slice) => ({ slice, moment, structure })));
  const each = places.length > 1 ? places.slice(0, MOST_PLACES).map((place) => linkToPlace(place, nameOf(place))) : [];
  return element("li", {}, linkToPlace(places[0], text), element("span", { class: "places screen" }, each));
}

/** The box keeps the height that it was opened with, so that no edit moves what is below it. */
function showFlags(subject) {
  const [box, flags] = [byId("flag-box"), flagsOf(subject)];
  byId("flags").replaceChildren(...flags.map(flagItem));
  byId("flag-title").textContent = flags.length ? `To check: ${flags.length}` : "No flags";
  box.classList.toggle("flagged", flags.length > 0);
  if (listedFor !== subject) {
    box.style.removeProperty("--height");
    box.style.setProperty("--height", `${box.offsetHeight}px`);
  }
  listedFor = subject;
}

function valueRow(measurement) {
  const [value, interval] = inWords(state.subject, measurement);
  const { words, mark } = normalRange(state.subject, measurement.column);
  return element(
    "tr",
    { class: measurement.headline && "headline" },
    element("th", { class: "text", scope: "row" }, measurement.label, words && element("small", {}, words)),
    element("td", {}, mark, `${value} ${measurement.unit}`),
    element("td", { class: "quiet" }, interval),
  );
}

const meaningRow = ({ meaning }) =>
  element("tr", { class: "meaning screen" }, element("td", { class: "text quiet", colspan: 3 }, meaning));

export function inHeadline(measurement) {
  const [value, interval] = inWords(state.subject, measurement);
  const title = measurement.meaning + (interval && ` 90% interval: ${interval}.`);
  const mark = markOf(state.subject, measurement.column);
  return element("span", { title }, `${measurement.label} `, mark, element("b", {}, value), ` ${measurement.unit}`);
}

function facts({ scans, values, ...subject }) {
  const each = (words) => [...new Set(scans.map(words))].filter(Boolean).join("; ");
  const made = ({ date, uavit, precision }) => `${date}, by uavit ${uavit}${precision ? `, in ${precision}` : ""}`;
  const day = subject.days_from_first != null && `day ${subject.days_from_first}`;
  const age = subject.age_years != null && `${Math.floor(subject.age_years)} years`;
  return Object.entries({
    Patient: [subject.patient_id, subject.sex, age].filter(Boolean).join(", "),
    Visit: visitsOf(state.subject).length > 1 && [subject.visit, day].filter(Boolean).join(", "),
    Study: [subject.study_date, subject.series && `series ${subject.series}`].filter(Boolean).join(", "),
    Doubt: values.doubt?.toFixed(3),
    Edited: subject.edited.join("; "),
    Accepted: subject.accepted,
    Excluded: subject.excluded,
    Reader: subject.reader,
    Notes: subject.notes.join("; "),
    Source: each((scan) => scan.source + (scan.moved && scan.source ? " (no longer there)" : "")),
    Weights: each((scan) => scan.made?.weights) || "not recorded",
    Made: each((scan) => scan.made && made(scan.made)),
  }).flatMap(([name, text]) => (text ? element("div", {}, element("dt", {}, name), element("dd", {}, text)) : []));
}

function show({ subject }) {
  if (!subject) return;
  Object.assign(byId("name"), { textContent: subject.name, title: subject.name });
  const badge = { textContent: status(subject), className: `badge ${status(subject)}`, title: subject.excluded ?? "" };
  Object.assign(byId("status"), badge);
  showFlags(subject);
  const known = cohort.measurements.filter(({ column }) => column in subject.values);
  byId("values").tBodies[0].replaceChildren(...known.flatMap((own) => [valueRow(own), meaningRow(own)]));
  byId("headline").replaceChildren(...known.filter(({ headline }) => headline).map(inHeadline));
  byId("calibration").textContent = subject.calibration ?? "none";
  byId("facts").replaceChildren(...facts(subject));
  // A result of an earlier release, whose scan is gone, still has the pictures that were made of it then.
  const old = state.scans.flatMap((scan) => (scan?.pictures && !scan.images ? Object.values(scan.pictures) : []));
  const strip = ({ contours }) => element("img", { alt: "Contours", src: `data:image/webp;base64,${contours}` });
  byId("old-pictures").replaceChildren(...old.map(strip));
}

export function startPanel() {
  onChange(show);
  byId("to-numbers").onclick = () => {
    byId("value-box").scrollIntoView();
    byId("value-box").focus();
  };
}
