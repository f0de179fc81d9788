// Keeps a view current: it listens first and reads second, so that no change falls between the two.

import { connected, lines, lost, pause, request, whenVisible } from "../web/server.js";

export const API = "/factory/api";

const SILENCE_MS = 10_000; // The server sends a frame every second.
const LONGEST_WAIT_MS = 4000;

let serverMs = Date.now();

/** The server's time at its last frame. Ages then need no right clock in the browser. */
export const now = () => serverMs;

export const factoryPath = (id) => `${API}/factories/${encodeURIComponent(id)}`;

export const factoryPage = (id) => `/?factory=${encodeURIComponent(id)}`;

/** `view.load()` reads everything afresh, and `view.apply(frame)` takes what has changed since. */
export async function follow(path, view) {
  for (let failures = 0; ;) {
    await whenVisible();
    try {
      await listen(path, view, () => (failures = 0));
    } catch (error) {
      if (document.hidden) continue;
      lost(error);
      await pause(Math.min(250 * 2 ** failures++, LONGEST_WAIT_MS) * (0.5 + Math.random() / 2));
    }
  }
}

async function listen(path, view, onLoaded) {
  const abort = new AbortController();
  const { signal } = abort;
  // A browser has six connections for all its tabs, so a hidden one gives its own up.
  document.addEventListener("visibilitychange", () => document.hidden && abort.abort(), { signal });
  const expectFrame = () => setTimeout(() => abort.abort(), SILENCE_MS);
  let [watchdog, isLoaded] = [expectFrame(), false];
  try {
    for await (const batch of lines(await request(path, { signal }))) {
      clearTimeout(watchdog);
      for (const line of batch) {
        const frame = JSON.parse(line.slice("data: ".length));
        serverMs = frame.now_ms;
        await (isLoaded ? view.apply(frame) : view.load());
        if (!isLoaded) onLoaded();
        isLoaded = true;
      }
      if (isLoaded) {
        view.draw();
        connected();
      }
      watchdog = expectFrame();
    }
    throw new Error("The server ended the updates.");
  } finally {
    clearTimeout(watchdog);
    abort.abort();
  }
}
