// Building the page. A string is always text, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Changes only what differs, so a selection, the focus and the scrolling all stay.
function match(shown, wanted) {
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) return shown.append(child);
    if (old.isEqualNode(child)) return;
    if (old.nodeName !== child.nodeName || !old.attributes) return old.replaceWith(child);
    for (const name of old.getAttributeNames()) {
      if (!child.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of child.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    match(old, child);
  });
}

// Makes these the contents of the element with that id.
export function show(id, ...children) {
  match(document.getElementById(id), html("div", {}, ...children));
}
