// The flow's jobs, and the one that is being looked at, with kill and retry.

import {call} from "./api.js";
import {badge, bar, byId, empty, h, render} from "./dom.js";
import {clock, count, duration, rate} from "./format.js";
import {firstPage, queryOf, shares, taskTree} from "./tasks.js";

const tones = {queued: "plain", running: "accent", done: "good", failed: "bad", killed: "warn"};
const mostListed = 300;

let list = [], listError;
// view is what the operator has chosen: a job, and a page of its tasks. Each
// choice makes a new one, so that an answer for an earlier one is dropped.
let view, report, note, confirming = false;

const path = id => `jobs/${encodeURIComponent(id)}`;

export async function refreshJobs() {
  try {
    [list, listError] = [await call("jobs"), undefined];
  } catch (error) {
    listError = error.message;
  }
  if (!view && list.length > 0) view = {id: list[0].ID, page: firstPage};
  show();
  if (view) await load(view);
}

async function load(wanted) {
  try {
    const answer = await call(`${path(wanted.id)}?${queryOf(wanted.page)}`);
    if (view === wanted) report = {...answer, page: wanted.page};
  } catch (error) {
    if (view === wanted) note = error.message;
  }
  show();
}

function choose(id, page) {
  [view, note, confirming] = [{id, page}, undefined, false];
  show();
  return load(view);
}

async function change(action) {
  [note, confirming] = [undefined, false];
  await call(`${path(view.id)}/${action}`, "POST").catch(error => note = error.message);
  await refreshJobs();
}

function confirm(asking) {
  confirming = asking;
  show();
}

function show() {
  const row = job => h("button.row", {onclick: () => choose(job.ID, firstPage), "aria-current": job.ID === view?.id},
    h(".line", h("b", job.ID), badge(tones[job.State], job.State), h("time", clock(job.Submitted))),
    bar(...shares(job)),
    h(".cause", `${job.Ruleset} · ${count(job.Succeeded)} of ${count(job.Total)} tasks`));
  render(byId("job-list"),
    listError ? empty(listError) : list.length === 0 && empty("No job has been submitted."),
    list.slice(0, mostListed).map(row),
    list.length > mostListed && empty(`and ${count(list.length - mostListed)} more, which qflow job list shows`));
  render(byId("job"), note && h(".notice.warn", note), view && (report?.ID === view.id ? detail(report) : !note && empty("Reading the job…")));
}

function detail(job) {
  return [
    h(".heading",
      h("h3", job.ID, h("small", [job.Ruleset, job.Run > 1 && `run ${job.Run}`, job.Daemon && `on ${job.Daemon}`].filter(Boolean).join(" · "))),
      h(".actions", badge(tones[job.State], job.State), actions(job))),
    h(".progress", bar(...shares(job)), h(".tally",
      h("span", h("b", count(job.Succeeded)), ` of ${count(job.Total)} succeeded`),
      job.Failed > 0 && h("span.bad", `${count(job.Failed)} failed`),
      job.InFlight > 0 && h("span.accent", `${count(job.InFlight)} out`),
      h("span.plain", pace(job)))),
    job.Error && h(".notice.bad.error", job.Error),
    taskTree(job, page => choose(job.ID, page)),
  ];
}

function actions(job) {
  if (job.State !== "queued" && job.State !== "running") {
    return h("button", {onclick: () => change("retry"), disabled: job.State === "done" && job.Succeeded === job.Total}, "Retry");
  }
  return confirming
    ? [h("button.danger", {onclick: () => change("kill")}, "Yes, cancel its tasks"), h("button", {onclick: () => confirm(false)}, "Let it run")]
    : h("button.danger", {onclick: () => confirm(true)}, "Kill");
}

function pace(job) {
  if (job.State === "queued") return job.RetryAt ? `runs again at ${clock(job.RetryAt)}` : "waits for its turn";
  if (!job.Started) return "";
  const took = new Date(job.Ended ?? Date.now()) - new Date(job.Started), ended = job.Succeeded + job.Failed;
  if (job.Ended) return `took ${duration(took)}`;
  // A later run begins with the successes of the earlier ones, which say nothing of its pace.
  if (job.Run > 1 || ended === 0 || took <= 0) return `running for ${duration(Math.max(took, 0))}`;
  return `${rate(1000 * ended / took)} · about ${duration((job.Total - ended) * took / ended)} left`;
}
