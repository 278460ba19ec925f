// The volumes of the masks as points, the smooth curves through them, and a line that follows the frame.

import { cohort, swatch } from "data";
import { byId, clamp, element, shape } from "dom";
import { frameName, goTo, onChange, state } from "state";

const [LEFT, TOP, WIDTH, HEIGHT] = [48, 20, 335, 130];
const GREY = "#8a94a0";

/** Round values from 0 to `most` or just beyond. */
function ticks(most) {
  const size = 10 ** Math.floor(Math.log10(most / 4));
  const step = size * [1, 2, 5, 10].find((factor) => factor * size >= most / 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, n) => Number((n * step).toPrecision(6)));
}

function timeAxis({ timeline, frameMs }, x) {
  const label = (moment, text) => shape("text", { x: x(moment), y: TOP + HEIGHT + 15, "text-anchor": "middle" }, text);
  const every = Math.ceil(timeline.length / 8);
  const labels = frameMs
    ? ticks(frameMs * timeline.length)
        .filter((ms) => ms <= frameMs * (timeline.length - 0.5))
        .map((ms) => label(ms / frameMs, ms))
    : timeline.map(([, , number], moment) => moment % every === 0 && label(moment, number ?? moment + 1));
  const title = frameMs ? "Time (ms)" : "Frame";
  return [...labels, shape("text", { x: LEFT + WIDTH / 2, y: TOP + HEIGHT + 33, "text-anchor": "middle" }, title)];
}

function showKey({ curves, unit, corrected }, decimals) {
  const now = (text) => element("span", { class: "screen" }, text);
  const entry = ([name, volumes]) =>
    element("span", {}, swatch(name), name, now(` ${volumes[state.moment].toFixed(decimals)} ${unit}`));
  byId("curve-key").replaceChildren(now(`${frameName()}:`), ...Object.entries(curves).map(entry));
  byId("corrected-key").hidden = !corrected.length;
}

function draw() {
  const { subject } = state;
  const { timeline, curves, smooth, corrected, unit, beats } = subject;
  const most = Math.max(0, ...Object.values(curves).flat());
  byId("curve-box").hidden = timeline.length < 2 || !most;
  if (byId("curve-box").hidden) return;
  showKey(subject, most < 10 ? 2 : 0);
  const levels = ticks(most);
  const x = (moment) => LEFT + (WIDTH * (moment + 0.5)) / timeline.length;
  const y = (volume) => TOP + HEIGHT * (1 - volume / levels.at(-1));
  const upright = (moment, style) => shape("path", { d: `M${x(moment)} ${TOP}v${HEIGHT}`, ...style });
  const grid = levels.flatMap((level) => [
    shape("path", { d: `M${LEFT} ${y(level)}h${WIDTH}`, stroke: level ? "#e3e7ec" : GREY }),
    shape("text", { x: LEFT - 5, y: y(level) + 4, "text-anchor": "end" }, level),
  ]);
  const phases = Object.entries(beats ? { ED: subject.ed, ES: subject.es } : {}).flatMap(([name, moment]) => [
    upright(moment, { stroke: GREY, "stroke-dasharray": 3 }),
    shape("text", { x: x(moment), y: TOP - 6, "text-anchor": "middle" }, name),
  ]);
  const lines = Object.entries(curves).flatMap(([name, volumes]) => {
    const [colour, line] = [cohort.colours[name], smooth[name] ?? volumes];
    const pen = (moment) => (line[moment - 1] == null ? "M" : "L"); // a smooth curve is of one beat alone
    const d = line.map((volume, moment) => (volume === null ? "" : `${pen(moment)}${x(moment)} ${y(volume)}`)).join("");
    const point = (volume, moment) => shape("circle", { cx: x(moment), cy: y(volume), r: 2.5, fill: colour });
    return [
      shape("path", { d, fill: "none", stroke: colour, "stroke-width": 1.5 }, shape("title", {}, name)),
      ...volumes.map(point),
    ];
  });
  const mark = (moment) => shape("path", { d: `M${x(moment)} ${TOP + HEIGHT - 7}l4 7h-8z`, class: "corrected" });
  const now = upright(state.moment, { id: "now", stroke: "#0b61a4", class: "screen" });
  const title = shape("text", { x: 2, y: TOP - 9 }, unit);
  const parts = [title, grid, timeAxis(subject, x), phases, now, lines, corrected.map(mark)];
  byId("curves").replaceChildren(...parts.flat().filter(Boolean));
}

export function startCurves() {
  onChange(draw);
  byId("curves").onclick = (event) => {
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("curves").getScreenCTM().inverse());
    const { length } = state.subject.timeline;
    goTo({ moment: clamp(Math.floor(((x - LEFT) / WIDTH) * length), 0, length - 1) });
  };
}
