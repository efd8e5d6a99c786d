// The header, the notices, and the tiles of headline figures.

import {badge, bar, byId, h, render} from "./dom.js";
import {bytes, count, duration, percent, rate} from "./format.js";
import {Period, routed, sum} from "./rates.js";

// A message is counted where it enters, and not again at each node that it passes.
function entryRulesets(flow) {
  const inner = new Set(flow.Nodes.flatMap(node => [...node.Exits, ...node.Links.map(link => link.Name)]));
  return flow.Nodes.filter(node => !inner.has(node.Link)).flatMap(node => node.Rulesets);
}

export function showOverview(readings, period) {
  const now = readings.at(-1), rulesets = entryRulesets(now.Flow);
  const steps = readings.slice(1).map((reading, i) => new Period(readings[i], reading));
  const failed = ruleset => ruleset.Failed, failing = period.share(entryRulesets, failed, routed);
  showTitle(now);
  render(byId("notices"), now.ReloadError && h(".notice.warn", "The last reload failed, so the old flow runs on.", h("pre", now.ReloadError)));
  render(byId("tiles"),
    tile("Messages", rate(period.rate(entryRulesets, routed)), `${count(sum(rulesets, routed))} in all`,
      sparkline("accent", steps.map(step => step.rate(entryRulesets, routed)))),
    tile("Failing", h(failing > 0 ? "span.bad" : "span", percent(failing)), `${count(sum(rulesets, failed))} failed in all`,
      sparkline("bad", steps.map(step => step.rate(entryRulesets, failed)))),
    tile("Median time", duration(period.latency(entryRulesets, 0.5)), `p99 ${duration(period.latency(entryRulesets, 0.99))}`,
      sparkline("accent", steps.map(step => step.latency(entryRulesets, 0.5) ?? 0))),
    tile("In progress", count(sum(rulesets, r => r.InProgress)), `${count(sum(rulesets, r => r.Waiting))} waiting`,
      sparkline("accent", readings.map(reading => sum(entryRulesets(reading.Flow), r => r.InProgress)))),
    tile("Bytes held", bytes(now.BytesHeld), `of ${bytes(now.BytesLimit)}`, bar(["accent", now.BytesHeld / now.BytesLimit])));
}

function showTitle(now) {
  const phase = now.Phase === "running" ? "disconnected from NATS" : now.Phase;
  const facts = [`up ${duration(new Date(now.Now) - new Date(now.Started))}`, now.NATS, now.Reloads > 0 && `reloaded ${now.Reloads}×`];
  document.title = `${now.Flow.Name} · qflow`;
  render(byId("title"),
    h("h1", {title: `qflow ${now.Version}`}, now.Flow.Name || "qflow"),
    now.Ready ? badge("good", "ready") : badge("warn", phase),
    h("span.facts", facts.filter(Boolean).join(" · ")));
}

export function showOutage(error) {
  render(byId("title"), h("h1", document.querySelector("h1")?.textContent ?? "qflow"), byId("login").hidden && badge("bad", "no contact"));
  render(byId("notices"), h(".notice.bad", `The daemon does not answer, so these figures are old. ${error.message}`));
}

const tile = (label, value, note, picture) => h(".tile.card", h(".label", label), h(".value", value), h(".note", note), picture);

function sparkline(tone, values) {
  const top = Math.max(...values) || 1;
  const line = values.map((value, i) => `L${100 * i / (values.length - 1)},${29 - 26 * value / top}`).join("");
  return h(`svg.sparkline.${tone}`, {viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": true},
    values.length > 1 && [h("path.area", {d: `M0,30${line}L100,30`}), h("path.line", {d: `M${line.slice(1)}`})]);
}
