// Keeps each part of the page up to date.

import {call, poll} from "./api.js";
import {refreshFailures} from "./failures.js";
import {showGraph} from "./graph.js";
import {refreshJobs} from "./jobs.js";
import {showOutage, showOverview} from "./overview.js";
import {Period} from "./rates.js";
import {refreshWorkers} from "./workers.js";

const recentSeconds = 10, keptSeconds = 60;

let readings = [];

async function refreshFlow() {
  const now = await call("flow");
  for (const parts of ["Receivers", "Nodes", "Persisters"]) now.Flow[parts] ??= [];
  for (const node of now.Flow.Nodes) node.Links ??= [];
  const within = seconds => reading => reading.Started === now.Started && new Date(now.Now) - new Date(reading.Now) < 1000 * (seconds + 0.5);
  readings = [...readings.filter(within(keptSeconds)), now];
  const period = new Period(readings.find(within(recentSeconds)), now);
  showOverview(readings, period);
  showGraph(period);
}

poll(1000, refreshFlow, showOutage);
poll(2000, refreshFailures);
poll(2000, refreshJobs);
poll(2000, refreshWorkers);
