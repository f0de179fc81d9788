// Building and updating the page. Text only ever becomes text nodes and attribute values.

/** Make an element. `h("td.number", {title}, "5")`; an attribute `onclick` is a listener. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of nodes(rest)) element.append(child);
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * Give an element these children, keeping the nodes that it can: focus, selection and scrolling
 * then survive a live update. A kept node keeps its listeners, so `data-key` must tell them apart.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  patch(parent, nodes(children));
  if (focused !== document.activeElement && focused?.isConnected)
    focused.focus({ preventScroll: true });
}

function patch(parent, wanted) {
  const keyed = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  let place = parent.firstChild;
  for (const fresh of wanted) {
    const key = fresh.dataset?.key;
    const old = key === undefined ? place : keyed.get(key);
    keyed.delete(key);
    const fits = old?.nodeName === fresh.nodeName && old.dataset?.key === key;
    if (fits && !old.isEqualNode(fresh)) copy(fresh, old);
    if (fits && old === place) place = place.nextSibling;
    else parent.insertBefore(fits ? old : fresh, place);
  }
  while (place) {
    const stale = place;
    place = place.nextSibling;
    stale.remove();
  }
}

function copy(fresh, old) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
}
