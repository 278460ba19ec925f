// Asking `uavit review`, and finding it again after it was stopped.
//
// The page has a key that it never sends. While the server is silent, the page sends only a challenge. A server of the
// same user, folder, read and reader can answer that, and both then work out the new token. `guard.py` is its half.

import { addressOf, cohort, useToken } from "data";

const HMAC = { name: "HMAC", hash: "SHA-256" };
const bytes = (text) => new TextEncoder().encode(text);

/** Why nothing can be sent: `stopped`, `stranger`, or null. */
export let silence = null;

async function signed(text) {
  const key = await crypto.subtle.importKey("raw", bytes(cohort.server.key), HMAC, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign(HMAC, key, bytes(text)));
  return Array.from(signature, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function findServer() {
  const challenge = crypto.randomUUID();
  const response = await fetch(`hello?challenge=${challenge}`).catch(() => null);
  if (!response) return "stopped";
  const { start, proof } = await response.json().catch(() => ({}));
  if (proof !== (await signed(`proof ${start} ${challenge}`))) return "stranger";
  useToken(await signed(`token ${start}`));
  return null;
}

/** The server's answer, or null if there is none. An `error` is a refusal. What `failed` may work another time. */
export async function ask(path, query, body) {
  if (silence) silence = await findServer();
  if (silence) return null;
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(addressOf(path, query), post).catch(() => null);
  if (!response || response.status === 403) {
    silence = "stopped";
    return null;
  }
  const refused = response.status >= 400 && response.status < 500;
  return response.json().catch(() => ({ [refused ? "error" : "failed"]: "the server's terminal says why" }));
}
