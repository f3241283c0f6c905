// Asking the node, and changing the page under its reader's hands.
import {html} from './draw.js';

export const TIMEOUT_MS = 5000;
export const $ = id => document.getElementById(id);

// ask fails with an error that has the response's status, if there was one.
export async function ask(path, parameters) {
  // Without the credentials that the page's own address may hold, which fetch refuses.
  const url = new URL(`api/${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(TIMEOUT_MS), headers: {'X-Requested-With': 'fetch'}});
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), {status: response.status});
  return response.json();
}

// show changes only what differs, so that a click or a selection outlives a refresh. The focus follows a link that moves.
export function show(id, ...children) {
  const place = $(id), focused = place.contains(document.activeElement) && document.activeElement.hash;
  patch(place, html('div', '', ...children));
  if (focused && document.activeElement.hash !== focused) {
    [...place.querySelectorAll('a')].find(link => link.hash === focused)?.focus({preventScroll: true});
  }
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, i) => {
    const had = old.childNodes[i];
    if (!had) old.append(child);
    else if (had.cloneNode().isEqualNode(child.cloneNode())) patch(had, child);
    else had.replaceWith(child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}
