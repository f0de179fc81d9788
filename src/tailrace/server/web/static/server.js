// Requests to the server, and saying so when it is lost.

import { h, show } from "./dom.js";
import { clock } from "./time.js";

const PATIENCE_MS = 15_000;

/** The server's own error: `cause`, `fix` and, for SQL, `position`. */
export class Refusal extends Error {
  constructor(body) {
    super(body.cause ?? body.message);
    this.body = body;
    this.status = Math.floor(body.error_code / 100);
  }
}

export async function request(path, options = {}) {
  const { body, headers, signal = AbortSignal.timeout(PATIENCE_MS) } = options;
  // A page opened with a password in its address may not pass that on to fetch().
  const url = new URL(path, location.origin);
  const reply = await fetch(url, {
    signal,
    headers,
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  if (!reply.ok) throw new Refusal(await reply.json());
  return reply;
}

export const json = async (path, options) => (await request(path, options)).json();

/** Yield the whole lines of a reply, as many at a time as have arrived. */
export async function* lines(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const parts = piece.value.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop();
    yield parts.filter(Boolean);
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function whenVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

let heardAt = null;

export function connected() {
  heardAt = Date.now();
  document.body.dataset.connection = "live";
  document.querySelector("#lost").hidden = true;
}

export function lost(error) {
  const banner = document.querySelector("#lost");
  const what =
    error instanceof Refusal ? `The server refuses: ${error.message}` : "Lost the server.";
  const age = heardAt && ` What you see is from ${clock(heardAt)}.`;
  show(banner, h("strong", what), age, " Reconnecting…");
  document.body.dataset.connection = "lost";
  banner.hidden = false;
}
