// The table of episodes, and the notices of what keeps an alert from reaching anybody.

import { h } from "../web/dom.js";
import { badge, count, empty, NOTHING, table } from "../web/parts.js";
import { duration, moment } from "../web/time.js";

const HEADINGS = ["State", "Alert", "About", "Message", "Since", "Ended", "Actions"];
const MUTES = [
  [60, "1 hour"],
  [480, "8 hours"],
  [1440, "1 day"],
  [10080, "7 days"],
];
const EXAMPLE = "CREATE ALERT hot ON readings BY machine WHEN temp > 90 FOR 2 MINUTES;";

export function notices({ stopped, undelivered }) {
  const notice = (text) => h("p.notice", badge("warning", text));
  return [
    Object.entries(stopped).map(([name, state]) =>
      notice(`${name} is not being checked: its query is ${state === "error" ? "in error" : state}.`),
    ),
    undelivered.map(([name, rows, cause]) =>
      notice(`${name} has ${count(rows, "undelivered notification")}. ${cause}`),
    ),
  ];
}

export function episodeTable({ episodes, has_rules }, isFiltered, control) {
  if (episodes.length) return table(HEADINGS, episodes.map((it) => row(it, control)));
  if (isFiltered) return empty("No episode fits this filter.");
  const hint = ["Add one in the SQL console: ", h("code", EXAMPLE)];
  return empty("No alert has fired. ", !has_rules && hint);
}

function row(episode, control) {
  const fires = episode.STATE === "firing";
  const tone = fires && episode.SEVERITY !== "info" ? episode.SEVERITY : "none";
  const state = `${episode.STATE[0].toUpperCase()}${episode.STATE.slice(1)}`;
  const isResolved = episode.STATE === "resolved";
  const length = isResolved && `, after ${duration(episode.CHANGED_AT - episode.SINCE)}`;
  return h(
    "tr",
    { "data-key": `${episode.EPISODE} ${episode.STATE}` },
    h(
      "td.nowrap",
      badge(tone, `${state} ${episode.SEVERITY}`),
      episode.PAST && h(".muted", "From late data"),
    ),
    h("td", episode.NAME),
    h("td.text", episode.KEY || NOTHING),
    h("td.text", episode.MESSAGE),
    h("td.nowrap", moment(episode.SINCE)),
    h("td", isResolved ? [moment(episode.CHANGED_AT), length] : NOTHING),
    h("td", h(".bar", fires ? actions(episode, control) : episode.ACKNOWLEDGED && "Acknowledged")),
  );
}

/** A button keeps its place and its focus when it is pressed, and then says what was done. */
function actions(episode, control) {
  const send = (action, minutes) => control({ action, episode: episode.EPISODE, minutes });
  const { ACKNOWLEDGED: isSeen, MUTED_UNTIL: until } = episode;
  const acknowledge = h(
    "button",
    { "data-key": "ack", "aria-disabled": String(isSeen), onclick: () => send("acknowledge") },
    isSeen ? "Acknowledged" : "Acknowledge",
  );
  const onchange = ({ target }) => {
    const minutes = Number(target.value);
    target.value = "";
    return minutes ? send("mute", minutes) : send("unmute");
  };
  const mute = h(
    "select",
    { "data-key": "mute", "aria-label": "Mute", onchange },
    h("option", { value: "" }, until ? `Muted until ${moment(until, false)}` : "Mute…"),
    MUTES.map(([minutes, text]) => h("option", { value: minutes }, `For ${text}`)),
    until && h("option", { value: 0 }, "Unmute"),
  );
  return [acknowledge, mute];
}
