// A failure's sub-requests, retries and hedges, as bars along its time.

import {empty, h} from "./dom.js";
import {bytes, count, duration} from "./format.js";

const tones = {"replied": "good", "failed": "bad", "timed out": "warn", "cancelled": "plain"};

// timeline opens the attempt with the id open, and calls toggle with that of one that is clicked.
export function timeline(failure, open, toggle) {
  if (failure.Job) return empty(`It ran as the job ${failure.Job}, whose tasks are under Jobs.`);
  if (failure.Attempts.length === 0) return empty("It failed before any sub-request was sent.");
  const whole = failure.Milliseconds, place = ms => `${100 * Math.min(1, ms / whole)}%`;
  const row = ({attempt, depth}) => [
    h("button.attempt", {onclick: () => toggle(attempt.ID), "aria-expanded": String(attempt.ID === open), title: attempt.Error},
      h(".what", {style: `--depth: ${depth}`}, h("b", attempt.Link), h("span", role(attempt))),
      h(".track", h(`i.${tones[attempt.Outcome]}`, {style: `left: ${place(attempt.From)}; width: ${place(attempt.To - attempt.From)}`})),
      h(".ending", h(`span.${tones[attempt.Outcome]}`, attempt.Replies > 1 ? `${attempt.Replies} replies` : attempt.Outcome), duration(attempt.To - attempt.From))),
    attempt.ID === open && h(".opened",
      attempt.Error && h("p.bad.error", attempt.Error),
      messageView("Request", attempt.Request),
      attempt.Replies > 0 && messageView("Reply", attempt.Reply)),
  ];
  return h(".timeline",
    h(".attempt.axis", h(""), h(".ticks", [0, 0.5, 1].map(share => h("span", duration(share * whole))))),
    inTreeOrder(failure.Attempts).map(row),
    failure.Omitted > 0 && h("p.note", `and ${count(failure.Omitted)} more`));
}

function role(attempt) {
  return [`#${attempt.Index}`, attempt.Attempt > 1 && `retry ${attempt.Attempt - 1}`, attempt.Hedge && "hedge"].filter(Boolean).join(" ");
}

// inTreeOrder puts retries and hedges after their sub-request, and what a nested node sent under its caller.
function inTreeOrder(attempts) {
  const listed = new Set(attempts.map(attempt => attempt.ID));
  const children = Map.groupBy(attempts, attempt => listed.has(attempt.Parent) ? attempt.Parent : 0);
  const under = (id, depth) => [...Map.groupBy(children.get(id) ?? [], attempt => `${attempt.Index} ${attempt.Link}`).values()]
    .flat().flatMap(attempt => [{attempt, depth}, ...under(attempt.ID, depth + 1)]);
  return under(0, 0);
}

export function messageView(title, message) {
  return h(".message",
    h(".label", title, message.Size > 0 && ` · ${bytes(message.Size)}`),
    h(".properties", (message.Properties ?? []).map(({Name, Value}) => h("code", h("span", `${Name} `), Value))),
    message.Size > 0 && h("pre", message.Body, new Blob([message.Body]).size < message.Size && " …"));
}
