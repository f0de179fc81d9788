// The page of `tailrace watch`: the tree of devices, and beside it the charts that the address names.

import { address, addressWith, followLinks, go, onAddress } from "../charts/address.js";
import { followPulse } from "../charts/poll.js";
import { h } from "../web/dom.js";
import { openShell } from "../web/shell.js";
import { notices } from "./notices.js";
import { Tree } from "./tree.js";
import { View } from "./view.js";
import { Waiting } from "./waiting.js";

const TREE_ONLY = ["search", "open", "tree"];

const isChosen = () => address().has("device") || address().has("signal");
const [view, waiting, main] = [new View(), new Waiting(), openShell()];
const tree = new Tree(({ devices, first_device: first }) => {
  waiting.show(!devices);
  plant.hidden = !devices;
  if (first !== null && !isChosen()) go({ device: first, tree: "1" }, { isSmall: true });
});
// A narrow screen shows the tree or the charts, and these links lead from one to the other.
const back = h("a.narrow.back", { "data-view": true }, "‹ Devices");
const onward = h("a.narrow.button.onward", { "data-view": true }, "Show the ticked signals");
const plant = h(".plant", { hidden: true }, back, onward, tree.element, view.element);
let charted = null;

function follow() {
  const params = address();
  plant.dataset.shown = isChosen() && !params.has("tree") ? "charts" : "tree";
  back.href = addressWith({ tree: "1" });
  onward.href = addressWith({ tree: null });
  onward.hidden = !params.has("signal");
  tree.refresh();
  TREE_ONLY.forEach((name) => params.delete(name));
  if (charted !== `${params}`) view.refresh();
  charted = `${params}`;
}

main.append(notices(), waiting.element, plant);
followLinks(main);
onAddress(follow);
follow();
followPulse();
