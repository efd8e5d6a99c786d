// Arranges a flow's parts in columns, and draws the edges between them.

import {h, render} from "./dom.js";

// arrange gives the columns of parts, and the edges. A part is a receiver, a
// node, or a link that a node sends on, together with its persister if it has one.
export function arrange(flow) {
  const parts = new Map(), edges = [];
  const add = (kind, name) => {
    const id = `${kind} ${name}`;
    if (!parts.has(id)) parts.set(id, {id, kind, name, column: 0, depth: 0, unplacedSources: 0, next: []});
    return parts.get(id);
  };
  const join = (from, to) => {
    if (from.next.includes(to)) return;
    from.next.push(to);
    to.unplacedSources++;
    edges.push({from, to});
  };
  const nodeOf = link => flow.Nodes.find(node => node.Link === link);
  const consumed = link => nodeOf(link) || flow.Persisters.some(persister => persister.Link === link);

  for (const receiver of flow.Receivers) {
    const from = add("receiver", receiver.Name), node = nodeOf(receiver.Link);
    join(from, node ? add("node", node.Name) : add("link", receiver.Link));
  }
  for (const node of flow.Nodes) {
    const from = add("node", node.Name);
    for (const link of [...node.Links.map(link => link.Name), ...node.Exits.filter(consumed)]) {
      join(from, add("link", link));
      if (nodeOf(link)) join(add("link", link), add("node", nodeOf(link).Name));
    }
  }
  // A nested node stands right below its link. A flow has no cycle, so this ends.
  const push = part => part.next.forEach(next => {
    const column = part.kind === "link" ? part.column : part.column + 1;
    if (next.column >= column) return;
    next.column = column;
    push(next);
  });
  parts.forEach(push);

  // On a narrow screen the parts form one list, in which each is indented below all that lead to it.
  let places = 0;
  const place = part => {
    part.place = ++places;
    for (const next of part.next) {
      next.depth = Math.max(next.depth, part.depth + 1);
      if (--next.unplacedSources === 0) place(next);
    }
  };
  [...parts.values()].filter(part => part.unplacedSources === 0).forEach(place);

  const columns = [], below = part => part.kind === "link" ? part.next : [];
  const nested = new Set([...parts.values()].flatMap(below));
  parts.forEach(part => nested.has(part) || (columns[part.column] ??= []).push(part, ...below(part)));
  return {columns, edges, nested};
}

// drawEdges joins the parts where the browser has put them: side by side on a
// wide screen, and one below another on a narrow one.
export function drawEdges(svg, edges) {
  const origin = svg.getBoundingClientRect();
  const boxes = new Map([...svg.parentNode.querySelectorAll("[data-part]")].map(part => [part.dataset.part, part.getBoundingClientRect()]));
  render(svg, edges.map(({from, to, tone, moving}) => {
    const a = boxes.get(from.id), b = boxes.get(to.id);
    const x = b.left - origin.left, y = b.top + b.height / 2 - origin.top;
    const d = b.left > a.right
      ? curve(a.right - origin.left, a.top + a.height / 2 - origin.top, x, y)
      : `M${a.left + 7 - origin.left},${a.bottom - origin.top}V${y - 7}q0,7 7,7H${x}`;
    return [h(`path.edge.${tone}`, {d}), h(`path.traffic.${tone}`, {d: moving ? d : ""})];
  }));
}

function curve(fromX, fromY, toX, toY) {
  const middle = (fromX + toX) / 2;
  return `M${fromX},${fromY}C${middle},${fromY} ${middle},${toY} ${toX},${toY}`;
}
