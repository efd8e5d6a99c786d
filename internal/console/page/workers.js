// The live workers of the flow's pools.

import {call} from "./api.js";
import {badge, bar, byId, empty, h, render} from "./dom.js";
import {count} from "./format.js";

export async function refreshWorkers() {
  const workers = await call("workers");
  const row = worker => h("tr",
    h("th", {scope: "row"}, worker.Pool, worker.Leaving && badge("warn", "leaving")),
    h("td.who", worker.Host, h("code", worker.ID)),
    h("td.load", `${worker.Running} of ${worker.Concurrency}`, bar(["accent", worker.Running / worker.Concurrency])),
    h("td", count(worker.Waiting)),
    h("td", count(worker.Done)),
    h(worker.Failed > 0 ? "td.bad" : "td", count(worker.Failed)));
  render(byId("worker-list"), workers.length === 0 ? empty("No worker has joined.") : h("table",
    h("tr.heads", h("th", "pool"), h("th.who", "worker"), ["running", "waiting", "done", "failed"].map(head => h("th", head))),
    workers.map(row)));
}
