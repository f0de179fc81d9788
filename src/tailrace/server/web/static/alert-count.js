// The number of firing alerts, beside the link to their page in the top bar.

import { h, show } from "./dom.js";
import { badge, number } from "./parts.js";
import { json, pause, whenVisible } from "./server.js";

const REFRESH_MS = 3000;

const place = h("span.alert-count");

export async function refreshCount() {
  try {
    const { danger = 0, warning = 0, info = 0 } = await json("/alerts/count");
    const [total, tone] = [danger + warning + info, danger ? "danger" : warning ? "warning" : "none"];
    show(place, total > 0 && badge(tone, number(total)));
  } catch {
    show(place, badge("none", "?")); // No count would look like no alerts.
  }
}

export async function followCount() {
  document.querySelector('.top nav a[href="/alerts"]').append(place);
  for (;;) {
    await whenVisible();
    await refreshCount();
    await pause(REFRESH_MS);
  }
}
