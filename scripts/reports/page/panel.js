// A subject in words and numbers: its flags, its measurements, and where they come from.

import { cohort, inWords, linkTo, status } from "data";
import { byId, element } from "dom";
import { change, onChange, state } from "state";
import { goTo } from "viewer";

export const swatch = (name) => element("span", { class: "key", style: `background: ${cohort.colours[name]}` });

const MEANINGS = { LV: "left ventricle", RV: "right ventricle", MYO: "outside of the myocardium", SCAR: "scar" };

function flagItem(flag) {
  if (flag.slice === null && flag.moment === null) return element("li", {}, flag.text);
  const place = Object.entries({ slice: flag.slice, frame: flag.moment }).filter(([, index]) => index !== null);
  const href = linkTo(state.subject, Object.fromEntries(place.map(([name, index]) => [name, index + 1])));
  const onclick = (event) => {
    event.preventDefault();
    change({ slice: flag.slice ?? state.slice });
    goTo(flag.moment ?? state.moment);
    byId("large").scrollIntoView({ block: "nearest" });
  };
  return element("li", {}, element("a", { href, onclick }, flag.text));
}

function valueRow(measurement) {
  const [value, interval] = inWords(state.subject, measurement);
  return element(
    "tr",
    { class: measurement.headline && "headline" },
    element("th", { class: "text", scope: "row" }, measurement.label),
    element("td", {}, `${value} ${measurement.unit}`),
    element("td", { class: "quiet" }, interval),
  );
}

function headlineValue(measurement) {
  const [value] = inWords(state.subject, measurement);
  return element("span", {}, `${measurement.label} `, element("b", {}, value), ` ${measurement.unit}`);
}

function facts({ scans, notes, edited, accepted, values, ...study }) {
  const each = (words) => [...new Set(scans.map(words))].filter(Boolean).join("; ");
  return Object.entries({
    Patient: study.patient_id,
    Study: [study.study_date, study.series && `series ${study.series}`].filter(Boolean).join(", "),
    Doubt: values.doubt?.toFixed(3),
    Edited: edited.join("; "),
    Accepted: accepted,
    Notes: notes.join("; "),
    Source: each((scan) => scan.source + (scan.moved ? " (no longer there)" : "")),
    Weights: each((scan) => scan.made?.weights) || "not recorded",
    Made: each((scan) => scan.made && `${scan.made.date}, by uavit ${scan.made.uavit}`),
  }).flatMap(([name, text]) => (text ? [element("dt", {}, name), element("dd", {}, text)] : []));
}

function show({ subject }) {
  if (!subject) return;
  byId("name").textContent = subject.name;
  Object.assign(byId("status"), { textContent: status(subject), className: `badge ${status(subject)}` });
  byId("flag-box").hidden = !subject.flags.length;
  byId("flags").replaceChildren(...subject.flags.map(flagItem));
  const known = cohort.measurements.filter(({ column }) => column in subject.values);
  byId("values").tBodies[0].replaceChildren(...known.map(valueRow));
  byId("headline").replaceChildren(...known.filter(({ headline }) => headline).map(headlineValue));
  byId("facts").replaceChildren(...facts(subject));
  const names = Object.keys(cohort.colours).filter((name) => state.scans.some((x) => x?.structures.includes(name)));
  byId("key").replaceChildren(...names.map((name) => element("span", {}, swatch(name), MEANINGS[name] ?? name)));
  // A result of an earlier release, whose scan is gone, still has the pictures that were made of it then.
  const old = state.scans.flatMap((scan) => (scan?.pictures && !scan.images ? Object.values(scan.pictures) : []));
  const strip = ({ contours }) => element("img", { alt: "Contours", src: `data:image/webp;base64,${contours}` });
  byId("old-pictures").replaceChildren(...old.map(strip));
}

export const startPanel = () => onChange(show);
