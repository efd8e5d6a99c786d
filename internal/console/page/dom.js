// Builds and updates the page. Strings only ever become text nodes and
// attribute values, so nothing in a message can be taken for markup.

export const byId = id => document.getElementById(id);

// h("a.big.red", {href: "#"}, "text") makes an element. The attributes are
// optional, and children that are false, null or undefined are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "path", "circle"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else if (value !== false) setAttribute(element, name, value);
  }
  element.append(...nodes(rest));
  return element;
}

function nodes(children) {
  return children.flat(Infinity)
    .filter(child => child !== false && child != null && child !== "")
    .map(child => child instanceof Node ? child : new Text(child));
}

function setAttribute(element, name, value) {
  // The page's security policy refuses a style attribute, but not this.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// render gives a container these children. It changes only what differs, so
// that focus, selection and scrolling survive each second's update.
export function render(container, ...children) {
  const wanted = nodes(children);
  while (container.childNodes.length > wanted.length) container.lastChild.remove();
  wanted.forEach((next, i) => {
    const old = container.childNodes[i];
    if (!old) container.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Element) patch(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
}

function patch(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of next.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  old.onclick = next.onclick;
  render(old, [...next.childNodes]);
}

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const empty = text => h("p.empty", text);

// bar shows shares of a whole, each as [tone, share].
export const bar = (...parts) =>
  h(".bar", parts.map(([tone, share]) => h(`i.${tone}`, {style: `width: ${100 * (share || 0)}%`})));
