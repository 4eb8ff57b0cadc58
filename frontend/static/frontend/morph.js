// Making a live element like a freshly drawn one, while keeping its nodes: so focus, selection, what is being typed,
// what is unfolded and a click that is under way all survive.

const VIEWERS_OWN = new Set(["open", "style", "inert", "aria-busy"]);

export function morph(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (VIEWERS_OWN.has(name) || value === live.getAttribute(name)) continue;
    value === null ? live.removeAttribute(name) : live.setAttribute(name, value);
  }
  if (live.matches("textarea")) morphText(live, fresh);
  else if (!live.matches("[data-own]")) morphChildren(live, fresh);
}

function morphText(live, fresh) {
  if (live.defaultValue === fresh.defaultValue) return;
  const untouched = live.value === live.defaultValue;
  live.defaultValue = fresh.defaultValue;
  if (untouched) live.value = live.defaultValue;
}

function morphChildren(live, fresh) {
  const wanted = new Set([...fresh.children].map(idOf));
  let next = live.firstChild;
  for (const node of [...fresh.childNodes]) {
    const id = idOf(node);
    let match = next;
    // An element with an id is found wherever it is. Others are matched in order, up to the next id that stays.
    while (match && !(match.nodeName === node.nodeName && idOf(match) === id)) {
      match = !id && (node.nodeType === Node.TEXT_NODE || (idOf(match) && wanted.has(idOf(match)))) ? null : match.nextSibling;
    }
    if (!match) {
      live.insertBefore(node, next);
      continue;
    }
    next = removeUpTo(next, match).nextSibling;
    morph(match, node);
  }
  removeUpTo(next, null);
}

function removeUpTo(node, end) {
  while (node !== end) {
    const gone = node;
    node = node.nextSibling;
    gone.remove();
  }
  return end;
}

function idOf(node) {
  return node.getAttribute?.("id") ?? "";
}
