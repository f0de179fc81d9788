// What the browser remembers between visits. With storage off, it lasts for this page.

const held = new Map();

export function recall(name) {
  try {
    return held.get(name) ?? localStorage.getItem(`tailrace.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, text) {
  held.set(name, text);
  try {
    localStorage.setItem(`tailrace.${name}`, text);
  } catch {
    // It is off or full, and `held` has the value.
  }
}
