// Times as text, in the browser's zone or in UTC. All are epoch ms.

import { recall } from "./memory.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export const isUtc = () => recall("zone") === "utc";

const offset = (ms) => (isUtc() ? 0 : -new Date(ms).getTimezoneOffset() * MINUTE);
const wall = (ms) => new Date(ms + offset(ms));

export const clock = (ms, seconds = true) =>
  wall(ms)
    .toISOString()
    .slice(-13, seconds ? -5 : -8);
export const day = (ms) => `${wall(ms).getUTCDate()} ${MONTHS[wall(ms).getUTCMonth()]}`;
export const moment = (ms, seconds = true) => `${day(ms)} ${clock(ms, seconds)}`;
export function period(from, to) {
  const isOneDay = to - from < 24 * HOUR && day(from) === day(to);
  return `${moment(from, false)}–${isOneDay ? clock(to, false) : moment(to, false)}`;
}
export const full = (ms) =>
  wall(ms).toISOString().slice(0, -1).replace("T", " ").replace(".000", "");

export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.floor(seconds / 3600)} h`
    : `${Math.floor(seconds / 86_400)} days`;
}
