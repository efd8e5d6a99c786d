// The list of recent failures, and the one that is being looked at.

import {call} from "./api.js";
import {badge, byId, empty, h, render} from "./dom.js";
import {clock, duration} from "./format.js";
import {messageView, timeline} from "./timeline.js";

const kinds = {413: "too large", 503: "overload", 504: "timeout"};

let list = [];
// shown stays until another is chosen, also when it has left the list.
let shown, openAttempt, note;

export async function refreshFailures() {
  const latest = await call("failures");
  // A list that moved under the pointer could not be clicked.
  if (!matchMedia("(hover: hover)").matches || !byId("failure-list").matches(":hover") || list.length === 0) list = latest;
  if (!shown && list.length > 0) await choose(list[0].ID);
  show();
}

async function choose(id) {
  try {
    [shown, openAttempt, note] = [await call(`failures/${id}`), undefined, undefined];
  } catch (error) {
    note = error.message;
  }
  show();
}

function show() {
  render(byId("failure-list"), list.length === 0 && empty("There is no recent failure."), list.map(failure =>
    h("button.row", {onclick: () => choose(failure.ID), "aria-current": failure.ID === shown?.ID},
      h(".line", h("b", failure.Ruleset || failure.Node || "no ruleset"), badge("bad", kinds[failure.Status] ?? "failed"), h("time", clock(failure.Time))),
      h(".cause", failure.Error.replace(`ruleset ${failure.Ruleset}: `, "")))));
  render(byId("failure"), shown && detail(shown));
}

function detail(failure) {
  const toggle = id => {
    openAttempt = openAttempt === id ? undefined : id;
    show();
  };
  return [
    h(".heading",
      h("h3", [failure.Node, failure.Ruleset].filter(Boolean).join(" / "), h("small", `${clock(failure.Time)}, after ${duration(failure.Milliseconds)}`)),
      !failure.Job && h(".actions", h("button", {onclick: download}, "Download"), h("button.primary", {id: "copy", onclick: copy}, "Copy as a scenario case"))),
    note && h(".notice.accent", {role: "status"}, note),
    h(".notice.bad.error", failure.Error),
    failure.Doubt && !failure.Job && h(".notice.warn", `Replay ends this message differently, since ${failure.Doubt}.`),
    timeline(failure, openAttempt, toggle),
    messageView("Message", failure.Message),
  ];
}

const caseText = () => `${JSON.stringify(shown.Case, null, 2)}\n`;

async function copy() {
  try {
    await navigator.clipboard.writeText(caseText());
    note = "Copied. Save it as case.json, and run: qflow replay case.json";
  } catch {
    note = "The browser keeps its clipboard from this page, as it does over plain HTTP. Use Download.";
  }
  show();
}

function download() {
  const url = URL.createObjectURL(new Blob([caseText()], {type: "application/json"}));
  h("a", {href: url, download: `failure-${shown.ID}.json`}).click();
  URL.revokeObjectURL(url);
}
