// How far a script came, if it did not reach its end, and how to go on from there.

import { h } from "../web/dom.js";

/** `onResume` is given the index of the first statement to send. */
export function progress(run, onResume) {
  const { steps, halted } = run;
  const unsent = steps.findIndex(({ state }) => state === "waiting");
  if (run.current || (!halted && unsent < 0)) return null;
  const index = halted ? steps.indexOf(halted) : unsent;
  const isUnknown = halted?.state === "unknown";
  if (steps.length === 1 && !isUnknown) return null;
  const left = steps.length - index - (halted ? 1 : 0);
  const which = `Statement ${index + 1} of ${steps.length}, on line ${steps[index].statement.line},`;
  const sentences = [
    isUnknown
      ? `${which} was sent, and its outcome is unknown. Look whether it took effect before you send it again.`
      : `${which} ${halted ? "failed" : "was not sent"}.`,
    index > 0 && `The ${index === 1 ? "one before it has" : `${index} before it have`} been run.`,
    halted &&
      left > 0 &&
      `The ${left === 1 ? "one after it was" : `${left} after it were`} not sent.`,
  ];
  const button = (from, text) =>
    h(
      "button",
      { "data-key": `${text} ${from}`, onclick: (event) => event.detail < 2 && onResume(from) },
      text,
    );
  const mayRetry = !halted || halted.isLost || isUnknown;
  return h(
    ".progress",
    { role: "status" },
    h("p.text", sentences.filter(Boolean).join(" ")),
    h(
      ".bar",
      mayRetry && button(index, halted ? "Send it again, and the rest" : "Run the rest"),
      halted && left > 0 && button(index + 1, "Go on after it"),
    ),
  );
}
