// The list of who is throttled.
import {bar, count, emptyRow, html, name} from './draw.js';
import {$, show} from './live.js';
import {hashOf, isChosen, linkTo} from './lookup.js';

const FIRST_ROWS = 12, MORE_ROWS = 50;
// These denials are of Redis keys, which have no counts to look up.
const COMMANDS = ['cl.throttle', 'increx'];

let rows = FIRST_ROWS, shown = [];

export const topQuestion = () => ({rows, filter: $('filter').value.trim()});

export function onTopQuestion(refresh) {
  $('filter').oninput = () => {
    rows = FIRST_ROWS;
    refresh();
  };
  $('more').onclick = () => {
    rows += MORE_ROWS;
    if (shown.length) $('top').lastChild.querySelector('a')?.focus({preventScroll: true}); // the button may go
    refresh();
  };
}

const pairOf = ({user, service}) => ({user, service});

function topRow(row, most) {
  return html('tr', isChosen(row) ? 'chosen' : '',
    html('td', '', COMMANDS.includes(row.service) ? name(row.user) : linkTo(pairOf(row), row.user)),
    html('td', '', name(row.service)), html('td', 'number', count(row.denied)),
    html('td', 'wide', bar([row.denied / most, 'denied'])),
    html('td', 'muted', (row.policy === 'default' ? '' : `${row.policy}: `) + row.limit_text),
    html('td', 'number muted', row.left ? 'earlier' : row.seconds_ago <= 1 ? 'now' : `${row.seconds_ago}s ago`));
}

export function showTop({top, more}) {
  // The row that the keyboard is on stays, even when it has left the list.
  const isFocused = row => $('top').contains(document.activeElement) && hashOf(pairOf(row)) === document.activeElement.hash;
  shown = top.some(isFocused) ? top : [...top, ...shown.filter(isFocused).map(row => ({...row, left: true}))];
  const most = Math.max(...shown.map(row => row.denied));
  show('top', shown.map(row => topRow(row, most)),
    !shown.length && emptyRow(topQuestion().filter ? 'Nobody throttled matches that.' : 'Nobody was throttled in the last minute.'));
  $('more').hidden = !more;
}

$('top').onclick = event => {
  if (!event.target.closest('a')) event.target.closest('tr').querySelector('a')?.click();
};
