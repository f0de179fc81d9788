// The page's address, which holds all that is needed to restore a view.

export const address = () => new URLSearchParams(location.search);

/** Return the address with these parameters changed. A list repeats one, and null removes it. */
export function addressWith(changes) {
  const params = address();
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values ?? []].flat()) params.append(name, value);
  }
  return params.size ? `${location.pathname}?${params}` : location.pathname;
}

/** Change the address and tell the page. A small change is no step for the Back button. */
export function go(changes, { isSmall = false } = {}) {
  history[isSmall ? "replaceState" : "pushState"](null, "", addressWith(changes));
  dispatchEvent(new Event("address"));
}

export function onAddress(listener) {
  addEventListener("address", listener);
  addEventListener("popstate", listener);
}

/** Have a click on a link within this element change the view without loading the page again. */
export function followLinks(element) {
  element.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-view]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    dispatchEvent(new Event("address"));
  });
}

/** Return the lists of texts that a repeated parameter holds as JSON. Anything else is left out. */
export function listsIn(name) {
  const parsed = (text) => {
    try {
      return JSON.parse(text);
    } catch {
      return null;
    }
  };
  const isList = (it) => Array.isArray(it) && it.every((part) => typeof part === "string");
  return address().getAll(name).map(parsed).filter(isList);
}
