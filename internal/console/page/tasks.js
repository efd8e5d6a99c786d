// A job's task tree. Only one page of one level is ever fetched and drawn, so
// a job of a million tasks is as quick as one of a hundred.

import {bar, empty, h} from "./dom.js";
import {count} from "./format.js";

const tones = {pending: "plain", succeeded: "good", branched: "plain", failed: "bad"};

// A page has the tasks under a place, from an index on. Before is the page that led to it.
export const firstPage = {under: "", from: 0, failed: false, before: undefined};

export const queryOf = ({under, from, failed}) => new URLSearchParams({under, from, failed});

export const shares = tally => [
  ["good", tally.Succeeded / tally.Total], ["bad", tally.Failed / tally.Total], ["accent", tally.InFlight / tally.Total],
];

// taskTree calls go with the page that is asked for.
export function taskTree({Tasks: tasks, More: more, page}, go) {
  const enter = under => () => go({...firstPage, under, failed: page.failed});
  const steps = page.under ? page.under.split(".") : [];
  return [
    h(".heading",
      h(".path", h("button", {onclick: enter("")}, "All tasks"),
        steps.map((step, i) => ["›", h("button", {onclick: enter(steps.slice(0, i + 1).join("."))}, `#${step}`)])),
      h(".actions",
        h("button", {onclick: () => go({...firstPage, under: page.under, failed: !page.failed}), "aria-pressed": page.failed && "true"}, "Only failed"),
        h("button", {onclick: () => go(page.before), disabled: !page.before}, "Previous"),
        h("button", {onclick: () => go({...page, from: tasks.at(-1).Index + 1, before: page}), disabled: !more}, "Next"))),
    h(".tasks", tasks.length === 0 && empty(page.failed ? "No task here has failed." : "It has no tasks yet."),
      tasks.map(task => task.Below ? branch(task, enter(task.Place)) : leaf(task))),
  ];
}

const title = task => h("span", h("b", /^\d/.test(task.Place) ? `#${task.Place}` : task.Place), h("span.plain", task.Name ?? task.Link));

function branch(task, open) {
  return h("button.task", {onclick: open},
    title(task),
    h(".below", bar(...shares(task.Below)), h("span.note", `${count(task.Below.Succeeded)} of ${count(task.Below.Total)}`)),
    h("span.state.accent", `${count(task.Children)} tasks ›`));
}

function leaf(task) {
  return h(".task",
    title(task),
    h("span.note", [task.Attempts > 1 && `${task.Attempts} attempts`, task.Worker].filter(Boolean).join(" · ")),
    h(`span.state.${tones[task.State]}`, task.State),
    task.Error && h("span.error.bad", task.Error),
    task.Item && h("span.error.plain", task.Item));
}
