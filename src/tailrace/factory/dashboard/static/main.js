// The dashboard: `/` is the fleet, and `/?factory=ID&hours=N` one factory.

import { openShell } from "../web/shell.js";
import { FactoryView } from "./factory.js";
import { FleetView } from "./fleet.js";
import { follow } from "./live.js";

const asked = new URLSearchParams(location.search);
const id = asked.get("factory");
const view = id ? new FactoryView(id) : new FleetView(asked);
openShell().append(view.element);
follow(`${view.path}/events`, view);
