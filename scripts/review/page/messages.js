// The messages at the foot of the window. They lie over the page, so that no message moves a control.

import { byId, element } from "dom";

const alarms = new Map();
const warnings = new Set(); // the topics of those that pass
let usual = "";

/** What has just happened, or with no text the hint again. */
export const note = (text = usual) => (byId("note").textContent = text);

/** What the pointer does. */
export const hint = (text) => note((usual = text));

/** It stays until that `topic` is raised with no text. `actions` are its buttons, by their words. */
export function alarm(topic, text, actions = {}) {
  const key = JSON.stringify([text, Object.keys(actions)]);
  if (text && alarms.get(topic)?.key === key) return;
  alarms.get(topic)?.row.remove();
  alarms.delete(topic);
  if (text) {
    const buttons = Object.entries(actions).map(([words, onclick]) => element("button", { onclick }, words));
    alarms.set(topic, { key, row: element("p", { class: "alarm" }, element("span", {}, text), buttons) });
    byId("alarms").prepend(alarms.get(topic).row);
  }
}

/** It stays until it is dismissed, or until the reader's next edit or subject. */
export function warn(text, topic = "warning") {
  warnings.add(topic);
  alarm(topic, text, { OK: () => alarm(topic) });
}

export function clearWarnings() {
  for (const topic of warnings) alarm(topic);
  warnings.clear();
}
