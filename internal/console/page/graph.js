// The flow as a graph, with each part's live figures.

import {badge, bar, byId, empty, h, render} from "./dom.js";
import {count, duration, percent, rate} from "./format.js";
import {arrange, drawEdges} from "./layout.js";
import {routed, sum} from "./rates.js";

let shownEdges = [];
new ResizeObserver(() => drawEdges(byId("edges"), shownEdges)).observe(byId("parts"));

export function showGraph(period) {
  const {columns, edges, nested} = arrange(period.last);
  const links = new Map(columns.flat().filter(part => part.kind === "link").map(part => [part.name, measureLink(period, part.name)]));
  const times = [...links.values()].map(link => link.p99).filter(time => time !== undefined).sort((a, b) => a - b);
  const scale = {longest: times.at(-1), usual: times[Math.floor((times.length - 1) / 2)]};
  const cards = {
    receiver: name => receiverCard(period, name),
    node: name => nodeCard(period, name),
    link: name => linkCard(links.get(name), scale),
  };
  byId("parts").classList.toggle("deep", columns.length > 3);
  render(byId("parts"), columns.length === 0 && empty("The flow has not started yet."), columns.map(column =>
    h(".column", column.map(part => {
      const card = cards[part.kind](part.name);
      card.dataset.part = part.id;
      card.style.cssText = `--place: ${part.place}; --depth: ${part.depth}`;
      card.classList.toggle("nested", nested.has(part));
      return card;
    }))));
  shownEdges = edges.map(edge => {
    if (edge.from.kind === "receiver") return {...edge, tone: "accent", moving: received(period, edge.from.name) > 0};
    const link = links.get(edge.to.kind === "link" ? edge.to.name : edge.from.name);
    return {...edge, tone: toneOf(link, scale), moving: link.rate > 0};
  });
  drawEdges(byId("edges"), shownEdges);
}

// A reading's lists are indexed once, since each of thousands of links looks itself up.
const indexes = new WeakMap();

function named(items, name) {
  if (!indexes.has(items)) indexes.set(items, Map.groupBy(items, item => item.Name));
  return indexes.get(items).get(name) ?? [];
}

const received = (period, name) => period.rate(flow => named(flow.Receivers, name), receiver => receiver.Received);

const figure = (label, value) => h(".figure", h("b", value), h("span", label));

function receiverCard(period, name) {
  const [receiver] = named(period.last.Receivers, name);
  return h(".part.receiver",
    h(".name", h("b", name), h("span", receiver.Class)),
    figure("received", rate(received(period, name))),
    receiver.Dropped > 0 && badge("bad", `${count(receiver.Dropped)} dropped`));
}

function nodeCard(period, name) {
  const mostListed = 8;
  const [node] = named(period.last.Nodes, name);
  const all = node.Rulesets.filter(ruleset => ruleset.Name || routed(ruleset) > 0);
  const listed = all.length > mostListed ? all.toSorted((a, b) => routed(b) - routed(a)).slice(0, mostListed) : all;
  const row = ruleset => {
    const pick = flow => named(flow.Nodes, name).flatMap(node => named(node.Rulesets, ruleset.Name));
    const failing = period.share(pick, r => r.Failed, routed);
    return h("tr",
      h("th", {scope: "row"}, ruleset.Name || h("i", "no match"), ruleset.Waiting > 0 && badge("warn", `${count(ruleset.Waiting)} waiting`)),
      h("td", rate(period.rate(pick, routed))),
      h("td", duration(period.latency(pick, 0.99))),
      h(failing > 0 ? "td.bad" : "td", percent(failing)));
  };
  return h(".part.node",
    h(".name", h("b", name), h("span", `${count(sum(node.Rulesets, r => r.InProgress))} in progress`)),
    h("table", h("tr.heads", ["ruleset", "rate", "p99", "failing"].map(head => h("th", head))), listed.map(row)),
    all.length > listed.length && h(".note", `and ${all.length - listed.length} quieter rulesets`));
}

// passes are the counts of the messages that are put on a link whole, by a
// receiver, an exit or a bypass, rather than as sub-requests.
function passes(flow, link) {
  return [
    ...flow.Receivers.filter(receiver => receiver.Link === link).map(receiver => receiver.Received),
    ...flow.Nodes.flatMap(node => node.Rulesets.flatMap(r => Object.hasOwn(node.Bypasses, r.Name)
      ? [routed(r)].filter(() => node.Bypasses[r.Name] === link)
      : [r.Done, r.Failed, r.NoHit].filter((_, exit) => node.Exits[exit] === link))),
  ];
}

function measureLink(period, name) {
  const pick = flow => flow.Nodes.flatMap(node => named(node.Links, name));
  const ofSent = counter => period.share(pick, link => link[counter], link => link.Sent);
  // An attempt may fail long after it was sent.
  const ofEnded = counter => period.share(pick, link => link[counter], link => link.Sent - link.Unanswered);
  const counters = pick(period.last), persister = period.last.Persisters.find(persister => persister.Link === name);
  return {
    name, consumer: persister?.Class ?? "to a node", dropped: persister?.Dropped, asked: counters.length > 0,
    rate: period.rate(pick, link => link.Sent) + period.rate(flow => passes(flow, name), n => n),
    p50: period.latency(pick, 0.5), p99: period.latency(pick, 0.99),
    out: sum(counters, link => link.Unanswered), waiting: sum(counters, link => link.Waiting),
    failed: ofEnded("Failed"), timedOut: ofEnded("TimedOut"), retried: ofSent("Retried"), hedged: ofSent("Hedged"),
  };
}

const isSlow = (link, scale) => link.p99 > 5 && link.p99 > 4 * scale.usual;

function toneOf(link, scale) {
  const trouble = Math.max(link.failed, link.timedOut);
  if (trouble >= 0.05) return "bad";
  return trouble > 0 || link.waiting > 0 || isSlow(link, scale) ? "warn" : "accent";
}

function linkCard(link, scale) {
  const tone = toneOf(link, scale);
  const badges = [
    isSlow(link, scale) && badge("warn", "slow"),
    link.failed > 0 && badge("bad", `${percent(link.failed)} failed`),
    link.timedOut > 0 && badge("bad", `${percent(link.timedOut)} timed out`),
    link.retried > 0 && badge("plain", `${percent(link.retried)} retried`),
    link.hedged > 0 && badge("plain", `${percent(link.hedged)} hedged`),
    link.dropped > 0 && badge("bad", `${count(link.dropped)} dropped`),
  ];
  return h(`.part.link.is-${tone}`,
    h(".name", h("b", link.name), h("span", link.consumer)),
    h(".figures", figure("sent", rate(link.rate)), link.asked && [
      figure("median", duration(link.p50)), figure("p99", duration(link.p99)),
      figure("out", count(link.out)), figure("waiting", count(link.waiting)),
    ]),
    h(".badges", badges),
    link.asked && bar([tone, link.p99 / scale.longest]));
}
