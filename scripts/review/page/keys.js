// The keyboard.

import { settle, toggle } from "corrections";
import { cohort } from "data";
import { byId } from "dom";
import { frameAt, isDrawing, state } from "state";
import { cycleTool } from "tools";
import { nudge, stepFrame, stepSlice } from "viewer";

const press = (id) => () => byId(id).click();
const resize = (by) => () => nudge("size", by * byId("size").step);
const REPEATING = {
  arrowup: () => stepSlice(-1),
  arrowdown: () => stepSlice(1),
  arrowleft: () => stepFrame(-1),
  arrowright: () => stepFrame(1),
  "+": () => nudge("zoom", 0.25),
  "-": () => nudge("zoom", -0.25),
  "[": resize(-1),
  "]": resize(1),
};
const VIEWING = {
  " ": press("play"),
  d: press("go-ed"),
  s: press("go-es"),
  n: press("next"),
  p: press("previous"),
  c: press("contours"),
  f: press("fill"),
  h: press("leftOut"),
  m: press("to-numbers"),
  u: press("uncertainty"),
  r: press("reset"),
  escape: () => (state.tool === "move" ? byId("back").click() : cycleTool("move")),
};
const EDITING = {
  z: (event) => byId(event.shiftKey ? "redo" : "undo").click(),
  y: press("redo"),
  a: press("accept"),
  x: press("exclude"),
  i: () => settle("restore"),
  o: () => settle("remove"),
  t: () => cycleTool("trace"),
  b: () => cycleTool("brush"),
  e: () => cycleTool("erase"),
  l: () => cycleTool("valve"),
  v: () => cycleTool("move"),
};
const WHILE_DRAWING = { escape: "cancel", enter: "finish", backspace: "back", z: "back" };
let tabbed = false; // only a control that was reached by the keyboard keeps space and the arrows to itself

function actionFor(event, key) {
  const digit = /^Digit([1-9])$/.exec(event.code)?.[1];
  const edit = digit ? () => toggle(frameAt().scan?.structures[digit - 1], event.shiftKey) : EDITING[key];
  return REPEATING[key] ?? VIEWING[key] ?? (cohort.editable && edit);
}

function onKey(event) {
  const key = event.key.toLowerCase();
  tabbed ||= key === "tab";
  const ownKey = tabbed && (key === " " ? "button, input, select" : key.startsWith("arrow") && "[type=range], select");
  const withCommand = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  if (!state.subject || withCommand || byId("excluding").open || (ownKey && event.target.matches(ownKey))) return;
  const ending = state.gesture?.[WHILE_DRAWING[key]];
  const action = ending || actionFor(event, key);
  if (!action) return;
  event.preventDefault();
  if (!tabbed) event.target.blur?.();
  if ((!event.repeat || key in REPEATING) && (ending || !isDrawing())) action(event);
}

export function startKeys() {
  addEventListener("keydown", onKey);
  addEventListener("pointerdown", () => (tabbed = false));
}
