// The alerts page: what fires, and then the history. Its address holds the filter and the page.

import { refreshCount } from "../web/alert-count.js";
import { h, show } from "../web/dom.js";
import { count, panel, segments } from "../web/parts.js";
import { connected, json, lost, pause, whenVisible } from "../web/server.js";
import { openShell } from "../web/shell.js";
import { episodeTable, notices } from "./episodes.js";

const REFRESH_MS = 2000;
const STATES = [
  ["", "All"],
  ["firing", "Firing"],
  ["ended", "History"],
];

const filter = new URLSearchParams(location.search);
const [warnings, list, pager] = [h(".notices"), h(".scroll"), h(".bar.pager")];
const outcome = h("p.muted.outcome", { role: "status" });
const names = choice("alert", "Alert", []);
let latest = null;
let requests = 0;

function choose(name, value) {
  if (name !== "page") filter.delete("page");
  if (value) filter.set(name, value);
  else filter.delete(name);
  history.replaceState(null, "", filter.size ? `?${filter}` : location.pathname);
  refresh();
}

function choice(name, label, values) {
  const select = h("select", { "aria-label": label, onchange: () => choose(name, select.value) });
  fill(select, name, values);
  return select;
}

function fill(select, name, values) {
  const chosen = filter.get(name) ?? "";
  const all = [...new Set([...values, chosen])].filter(Boolean);
  const options = all.map((value) => h("option", { value, "data-key": value }, value));
  show(select, h("option", { value: "" }, `Any ${name}`), options);
  select.value = chosen;
}

async function control(body) {
  try {
    show(outcome, (await json("/alerts/control", { body })).message);
  } catch (error) {
    show(outcome, `That may not have been done. ${error.message}`);
  }
  await refresh();
}

function draw() {
  const { page, pages, total } = latest;
  const turn = (text, by) =>
    h(
      "button",
      {
        "data-key": text,
        "aria-disabled": String(page + by < 1 || page + by > pages),
        onclick: () => choose("page", Math.min(Math.max(latest.page + by, 1), latest.pages)),
      },
      text,
    );
  fill(names, "alert", latest.alerts);
  show(warnings, notices(latest));
  show(list, episodeTable(latest, filter.size > 0, control));
  const place = h("span.muted", `${count(total, "episode")}, page ${page} of ${pages}`);
  show(pager, pages > 1 && [turn("Previous", -1), turn("Next", 1), place]);
}

async function refresh() {
  const number = ++requests;
  try {
    const reply = await json(`/alerts/episodes?${filter}`);
    if (number !== requests) return; // A later filter has been asked for.
    latest = reply;
    connected();
    draw();
    await refreshCount();
  } catch (error) {
    lost(error);
  }
}

const search = h("input", {
  type: "search",
  "aria-label": "Search",
  placeholder: "Key or message",
  value: filter.get("search"),
  oninput: () => choose("search", search.value),
});
const tools = h(
  ".bar",
  segments("State", STATES, filter.get("state") ?? "", (state) => choose("state", state)),
  choice("severity", "Severity", ["danger", "warning", "info"]),
  names,
  search,
);
openShell().append(h("h1", "Alerts"), warnings, tools, panel("Episodes", [list, pager], outcome));
addEventListener("appearance", () => latest && draw());

for (;;) {
  await whenVisible();
  await refresh();
  await pause(REFRESH_MS);
}
