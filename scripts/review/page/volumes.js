// What each slice adds to the volumes at ED and ES. A cell leads to its slice and frame.

import { swatch } from "data";
import { byId, element, range } from "dom";
import { flagsAt, goTo, onChange, phaseOf, sliceName, state } from "state";

const sum = (volumes) => volumes.reduce((total, volume) => total + volume, 0);

function cell({ structure, moment, volumes, unsure }, slice, decimals) {
  const flagged = flagsAt(slice, moment).some((flag) => flag.structure === structure);
  const onclick = () => goTo({ slice, moment, structure });
  const volume = volumes[slice] ? volumes[slice].toFixed(decimals) : "–";
  const doubt = unsure.includes(slice) && element("small", {}, "? ");
  const button = element("button", { onclick, tabindex: -1 }, doubt, volume);
  return element("td", { class: flagged && "flagged", "data-place": [slice, moment] }, button);
}

function fill({ bySlice: columns, unit }) {
  byId("slice-box").hidden = !columns.length;
  byId("slice-unit").textContent = unit;
  const decimals = Math.max(...columns.map(({ volumes }) => sum(volumes))) < 10 ? 2 : Number(unit === "ml");
  const row = (name, cells) => element("tr", {}, element("th", { class: "text" }, name), cells);
  const heading = ({ structure, moment }) => element("th", {}, swatch(structure), structure, " ", phaseOf(moment));
  const slices = range(Math.max(0, ...columns.map(({ volumes }) => volumes.length)));
  byId("by-slice").replaceChildren(
    row("Slice", columns.map(heading)),
    ...slices.map((slice) => row(sliceName(slice), columns.map((column) => cell(column, slice, decimals)))),
    row("Sum", columns.map(({ volumes }) => element("th", {}, sum(volumes).toFixed(decimals)))),
  );
}

function show({ subject }) {
  if (subject) fill(subject);
  for (const own of byId("by-slice").querySelectorAll("td")) {
    own.setAttribute("aria-current", own.dataset.place === `${state.slice},${state.moment}`);
  }
}

export const startVolumes = () => onChange(show);
