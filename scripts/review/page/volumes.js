// What each slice adds to the volumes at ED and ES. A cell leads to its slice and frame.

import { swatch } from "data";
import { byId, element, range } from "dom";
import { flagsAt, goTo, onChange, phaseOf, shareAt, sliceName, state } from "state";

const sum = (volumes) => volumes.reduce((total, volume) => total + volume, 0);

function cell({ structure, moment, volumes, unsure }, slice, decimals) {
  const share = shareAt(structure, slice, moment);
  const flagged = flagsAt(slice, moment).some((flag) => flag.structure === structure);
  const onclick = () => goTo({ slice, moment, structure });
  const remark = [share < 100 && `${share}%`, unsure.includes(slice) && "?"].filter(Boolean).join(" ");
  const volume = volumes[slice] || share < 100 ? volumes[slice].toFixed(decimals) : "–";
  const button = element("button", { onclick }, remark && element("small", {}, `${remark} `), volume);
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
