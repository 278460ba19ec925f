// The cohort that the page was given, and each subject's views, which are loaded when it is opened.

import { byId, element } from "dom";

export const blankPage = document.documentElement.cloneNode(true); // before anything is drawn on it
export const cohort = JSON.parse(byId("data").textContent);

const token = new URLSearchParams(location.search).get("token");

/** The server answers nothing without the token of the page's own address. */
export const addressOf = (path, query = {}) => (token ? `${path}?${new URLSearchParams({ ...query, token })}` : path);

const files = new Map(Object.entries(cohort.files ?? {})); // a saved subject brings its own
const scans = new Map();
window.uavitLoaded = (name, content) => files.set(name, content);

export async function loadFile(name) {
  if (!files.has(name) && !cohort.files) {
    const script = element("script", { src: addressOf(name) });
    await new Promise((done) => {
      script.onload = script.onerror = done;
      document.head.append(script);
    });
    script.remove();
  }
  return files.get(name);
}

async function greyLevels(source) {
  const image = element("img", { src: source });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, image.width, image.height);
  const levels = new Uint8Array(data.length / 4);
  for (let n = 0; n < levels.length; n++) levels[n] = data[4 * n];
  return { levels, width: image.width };
}

async function decode(name) {
  const images = await loadFile(name);
  if (!images) return null;
  const [greys, uncertainty] = await Promise.all(
    [images.greys, images.uncertainty ?? []].map((sources) => Promise.all(sources.map(greyLevels))),
  );
  return { ...images, greys, uncertainty };
}

/** For each of a subject's scans, its masks with its decoded `images`, or null. Those of other subjects are let go. */
export async function loadScans(subject) {
  const wanted = subject.scans.flatMap((scan) => [scan.images, scan.masks]);
  for (const store of cohort.files ? [] : [files, scans]) {
    for (const name of store.keys()) if (!wanted.includes(name)) store.delete(name);
  }
  return Promise.all(
    subject.scans.map(async (scan) => {
      if (!scans.has(scan.images)) scans.set(scan.images, decode(scan.images));
      const [images, masks] = await Promise.all([scans.get(scan.images), loadFile(scan.masks)]);
      return masks ? { ...masks, images } : null;
    }),
  );
}

/** Another tab or a script may have changed it. */
export async function refresh(subject) {
  const response = await fetch(addressOf("subject", { name: subject.name })).catch(() => null);
  if (response?.ok) Object.assign(subject, await response.json());
}

/** Runs are a start, a length and a value each, along the rows. */
export function* eachRun(runs = []) {
  for (let n = 0; n < runs.length; n += 3) yield runs.slice(n, n + 3);
}

export const holds = (runs, value) => [...eachRun(runs)].some((run) => run[2] === value);

export function status(subject) {
  if (subject.accepted) return "accepted";
  return subject.edited.length ? "edited" : "unreviewed";
}

/** A measurement's value and its interval, as text. */
export function inWords(subject, { column, decimals }) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => subject.values[column + end]?.toFixed(decimals));
  return [value ?? "", low ? `${low} to ${high}` : ""];
}

export const linkTo = (subject, place = {}) => `#${new URLSearchParams({ subject: subject.name, ...place })}`;
