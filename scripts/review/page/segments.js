// The bull's-eye plots: the wall's thickness at ED and ES, and its thickening, in the 16 AHA segments.

import { byId, clamp, element, range, shape } from "dom";
import { onChange } from "state";

const RADII = [88, 61, 34, 5];
const BOX = "-92 -108 184 218";
const SIDES = ["anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral"];
const LEVELS = { basal: SIDES, mid: SIDES, apical: ["anterior", "septal", "inferior", "lateral"] };
const PLOTS = [
  { title: "Thickness at ED, mm", most: 20, hue: 210, decimals: 1 },
  { title: "Thickness at ES, mm", most: 20, hue: 210, decimals: 1 },
  { title: "Thickening, %", most: 100, hue: 30, decimals: 0 },
];
// In the order of their numbers, which run anticlockwise from the top.
const SEGMENTS = Object.entries(LEVELS).flatMap(([level, sides], ring) =>
  sides.map((side, n) => ({ name: `${level} ${side}`, ring, turn: n / sides.length, half: 0.5 / sides.length })),
);

const at = (radius, turn) => [-radius * Math.sin(2 * Math.PI * turn), -radius * Math.cos(2 * Math.PI * turn)];

const colourOf = (value, { most, hue }) => `hsl(${hue} 85% ${97 - 40 * clamp(value / most, 0, 1)}%)`;

function segment({ name, ring, turn, half }, number, value, reason, style) {
  const [outer, inner] = RADII.slice(ring);
  const arc = (radius, way) => `A${radius} ${radius} 0 0 ${way < 0 ? 1 : 0} ${at(radius, turn + way * half)}`;
  const d = `M${at(outer, turn - half)}${arc(outer, 1)}L${at(inner, turn + half)}${arc(inner, -1)}Z`;
  const fill = value === null ? "#e3e7ec" : colourOf(value, style);
  const [x, y] = at((outer + inner) / 2, turn);
  const text = shape("text", { x, y, dy: 4 }, value?.toFixed(style.decimals));
  const title = value === null ? `${number}: ${name}. Empty: ${reason}` : `${number}: ${name}`;
  return shape("g", {}, shape("title", {}, title), shape("path", { d, fill, stroke: "#8a94a0" }), text);
}

// A line for each reason, with the numbers of the segments that it holds for.
function reasons(segments) {
  const numbers = new Map();
  for (const [n, values] of segments.entries()) {
    const reason = values.at(-1);
    if (reason) numbers.set(reason, [...(numbers.get(reason) ?? []), n + 1]);
  }
  const listed = (own) => (own.length === segments.length ? "all" : own.join(", "));
  return [...numbers].map(([reason, own]) => `Grey in ${listed(own)}: ${reason}.`);
}

function scale(style) {
  const box = (n) => ({ x: 12 * n - 60, y: 98, width: 12, height: 8, fill: colourOf((n * style.most) / 9, style) });
  const ends = [shape("text", { x: -68, y: 106 }, 0), shape("text", { x: 76, y: 106 }, `${style.most}+`)];
  return [range(10).map((n) => shape("rect", box(n))), ends];
}

/** Which segment is which. */
function legend() {
  const numbered = (own, n) => segment(own, n + 1, n + 1, null, { most: Infinity, hue: 210, decimals: 0 });
  const title = shape("text", { y: -95, "font-weight": 600 }, "Numbers");
  return shape("svg", { viewBox: BOX, role: "img", "aria-label": "Segment numbers" }, title, SEGMENTS.map(numbered));
}

function names(level) {
  const named = SEGMENTS.flatMap(({ name }, n) => (name.startsWith(level) ? name.replace(level, n + 1) : []));
  return element("span", {}, " ", element("b", {}, level), ` ${named.join(", ")}.`);
}

function draw({ segments }) {
  byId("segment-box").hidden = !segments.length;
  const plot = (style, column) =>
    shape(
      "svg",
      { viewBox: BOX, role: "img", "aria-label": style.title },
      shape("text", { y: -95, "font-weight": 600 }, style.title),
      segments.map((values, n) => segment(SEGMENTS[n], n + 1, values[column], values.at(-1), style)),
      scale(style),
    );
  byId("segments").replaceChildren(...PLOTS.map(plot), legend(), byId("segment-key"));
  byId("segment-reasons").replaceChildren(...reasons(segments).map((words) => element("p", {}, words)));
}

export function startSegments() {
  byId("segment-names").append(...Object.keys(LEVELS).map(names));
  onChange(({ subject }) => subject && draw(subject));
}
