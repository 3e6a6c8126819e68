// Building and updating the page. A string is always text here, never markup.

const SVG = "http://www.w3.org/2000/svg";

/** An HTML element. Attributes and children that are null, undefined or false are left out. */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

function fill(element, attributes, children) {
  const isPresent = (value) => value !== null && value !== undefined && value !== false;
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

/**
 * Makes `shown` look like `wanted` with few changes, so that an update keeps the focus, the
 * selection and what is being typed. Elements with different `data-key`s are never merged: a click
 * that spans an update must not land on another row's button.
 */
export function update(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName || shown.dataset?.key !== wanted.dataset?.key) {
    shown.replaceWith(wanted);
  } else if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else {
    for (const name of shown.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    }
    const [old, children] = [[...shown.childNodes], [...wanted.childNodes]];
    children.forEach((child, at) => (old[at] ? update(old[at], child) : shown.append(child)));
    old.slice(children.length).forEach((child) => child.remove());
  }
}
