// A signal's status in words. A value that may be out of date never stands without saying so.

import { h } from "../web/dom.js";
import { badge, number } from "../web/parts.js";
import { duration } from "../web/time.js";

const CLOCKS = {
  "no clock": "Timed by arrival: its messages have no time.",
  "wrong clock": "Timed by arrival: its clock is wrong.",
};

export const idOf = ({ device, signal }) => JSON.stringify([device, signal]);

export const valueText = ({ value, text }) => text ?? number(value, null);

export const clockText = (timedBy) => CLOCKS[timedBy];

export function ageText(atMs, nowMs) {
  return atMs - nowMs > 5000 ? `${duration(atMs - nowMs)} ahead` : duration(nowMs - atMs);
}

/** Return a badge for a device or a signal that has stopped, with how long ago that was. */
export function stateBadge(state, atMs, nowMs) {
  if (state === "live") return null;
  const age = ageText(atMs, nowMs);
  if (state === "old") return h("span.muted", `${age} ago`);
  return badge(state === "offline" ? "danger" : "warning", `${state} ${age}`);
}
