// The switches of the top bar. Either one sends the window an `appearance` event.

import { followCount } from "./alert-count.js";
import { h } from "./dom.js";
import { remember } from "./memory.js";
import { segments } from "./parts.js";
import { isUtc } from "./time.js";

const root = document.documentElement;

function choose(name, value) {
  remember(name, value);
  dispatchEvent(new Event("appearance"));
}

function flipTheme() {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  choose("theme", root.dataset.theme);
}

/** Return the element that the page fills. */
export function openShell() {
  const zones = [
    ["local", "Local"],
    ["utc", "UTC"],
  ];
  const label = "Switch between light and dark";
  document.querySelector("#switches").append(
    h("span.connection"),
    segments("Time zone", zones, isUtc() ? "utc" : "local", (zone) => choose("zone", zone)),
    h("button.theme", { "aria-label": label, title: label, onclick: flipTheme }),
  );
  followCount();
  return document.querySelector("main");
}
