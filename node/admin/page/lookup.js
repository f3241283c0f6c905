// The look-up of a user. The node works out every figure, and this only words them. The question is the address's #part.
import {bar, duration, html, name, shorten, svg, tag, wait, whole} from './draw.js';
import {$, ask, show} from './live.js';

const FIELDS = ['user', 'service', 'account', 'address', 'group', 'with'];
const MAX_DIALS = 4, DIAL_NAME_LETTERS = 16;
const KINDS = {window: 'sliding window', calendar: 'calendar count', bucket: 'token bucket', concurrent: 'calls in flight', lockout: 'a lockout'};

const form = $('lookup');
let chosen = null, pending = null;
// The parts above the look-up take their room with the first overview.
const {promise: firstOverview, resolve: gotOverview} = Promise.withResolvers();

const questionOf = valueOf => Object.fromEntries(FIELDS.map(field => [field, valueOf(field)]).filter(([, value]) => value));
// In a link, + is itself, as in an e-mail address.
export const hashOf = question => `#${new URLSearchParams(questionOf(field => question[field]))}`.replaceAll('+', '%20');
export const linkTo = (question, text) => Object.assign(html('a', 'name', text), {href: hashOf(question)});
export const isChosen = row => row.user === chosen?.user && row.service === chosen.service;

const hasVerdict = count => count.call >= 0;
const toneOf = count => !hasVerdict(count) ? 'plain' : count.blocked ? 'denied' : 'allowed';
const blockedFor = ms => ms < 0 ? 'always denied' : `blocked for ${wait(ms)}`;

function stateOf(count) {
  if (count.kind === 'unlimited') return 'no limit';
  if (!hasVerdict(count)) return count.locked_ms > 0 ? `lockout of ${wait(count.locked_ms)} on record` : count.limit ? 'on record' : 'limit not known';
  if (!count.blocked) return `${whole(count.remaining)} left`;
  if (count.retry_after_ms > 0 && count.locked_ms >= count.retry_after_ms) return `locked out for ${wait(count.retry_after_ms)}`;
  return count.kind === 'concurrent' && count.capacity > 0 ? 'blocked until a call ends' : blockedFor(count.retry_after_ms);
}

// dial draws a window. A hit comes in at the top, and expires when it has gone round.
function dial(count) {
  const {window_ms: windowMs, hits = [], capacity} = count, heaviest = Math.max(...hits.map(([, cost]) => cost));
  const marks = hits.map(([ageMs, cost]) => {
    const reach = 3 + 6 * cost / heaviest, age = ageMs / windowMs;
    return svg('path', {class: 'hit', d: `M0 ${-86 - reach}v${2 * reach}`, transform: `rotate(${360 * age})`, opacity: 1 - .6 * age});
  });
  const owner = count.subject || 'everyone', used = whole(count.used);
  const of = `${capacity < 0 ? '' : `of ${whole(capacity)} `}in ${duration(windowMs)}`;
  return svg('svg', {class: toneOf(count), viewBox: '-105 -114 210 218', role: 'img', 'aria-label': `${owner}: ${used} ${of}`},
    svg('circle', {class: 'track', r: 86}), svg('path', {class: 'grid', d: 'M0 -101v30'}), svg('text', {y: -104}, 'now'), marks,
    svg('text', {y: -34}, shorten(owner, DIAL_NAME_LETTERS)),
    svg('text', {class: used.length > 7 ? 'used long' : 'used', y: -2}, used), svg('text', {y: 17}, of),
    svg('text', {class: 'state', y: 36}, count.blocked ? 'blocked' : stateOf(count)));
}

const attributesOf = count => (count.with ?? []).map(a => `, ${a.name} ${a.value}`).join('');

function whoseCount(count, user) {
  const {policy, subject, shared} = count;
  if (policy === 'default' && subject === user) return '';
  const whose = shared ? `, shared by all callers${subject && ` of ${subject}`}` : subject === user ? '' : `, for ${subject}`;
  return ` · policy ${policy}${whose}${attributesOf(count)}`;
}

function usageOf(count) {
  const window = count.limit || count.kind !== 'window' ? '' : ` in ${duration(count.window_ms)}`;
  return count.kind !== 'unlimited' && count.kind !== 'lockout' && [
    `${whole(count.used)} ${count.unit ? `${count.unit} ` : ''}${count.kind === 'concurrent' ? 'open' : 'used'}${window}`,
    count.kind === 'calendar' && count.reset_after_ms > 0 && `starts again in ${wait(count.reset_after_ms)}`,
  ].filter(Boolean).join(', ');
}

function countItem(count, user) {
  const service = !count.service ? 'any service' : chosen.service ? name(count.service) : linkTo({...chosen, service: count.service}, count.service);
  const source = {'built-in': 'the built-in default', caller: 'the caller’s limit', share: 'its fair share'}[count.source] ?? count.rule;
  return html('li', toneOf(count),
    html('p', '', html('span', 'scope', service, html('span', 'muted', whoseCount(count, user))), html('span', 'state', stateOf(count))),
    count.capacity > 0 && bar([Math.min(count.used / count.capacity, 1), '']),
    html('p', '', html('span', 'limit', count.limit || KINDS[count.kind] || count.kind), html('span', 'usage', usageOf(count))),
    html('p', 'muted source', source, count.left_ms > 0 && `, ${wait(count.left_ms)} left`));
}

// blockOf words a wait, by the count that blocks longest.
function blockOf(retryMs, count) {
  return count?.kind === 'concurrent' && count.capacity > 0 ? stateOf(count) : blockedFor(retryMs);
}

function denialOf(denied) {
  const whose = denied.subject ? ` of ${denied.per.split(',')[0]} ${denied.subject}` : '';
  const ago = duration(Math.max(denied.ago_ms - denied.ago_ms % 1000, 1000), 2);
  return `Denied ${ago} ago by ${denied.policy}${whose}${attributesOf(denied)}${denied.shared ? ', shared by all callers' : ''}.`;
}

function callItem(call, blocking) {
  const words = call.words.map(word => word.includes(' ') && !word.startsWith('"') ? JSON.stringify(word) : word);
  const [tone, now] = call.error ? ['warning', 'an error'] : call.blocked ? ['denied', blockOf(call.retry_after_ms, blocking)] : ['allowed', 'allowed'];
  const about = call.denied ? denialOf(call.denied) : 'As you spelled it out. A call that passes more may be told otherwise.';
  return html('li', '', html('p', '', name(`RATELIMIT ${words.join(' ')}`), tag(tone, `now ${now}`)), html('p', 'muted why', about, call.error && ` Now ${call.error}.`));
}

function verdictOf({blocked, retry_after_ms: retryMs, calls, counts}) {
  if (blocked) return tag('denied', blockOf(retryMs, counts.find(count => count.blocked)));
  if (calls.some(call => !call.bare && !call.error)) return tag('allowed', 'not blocked');
  return !calls.some(call => call.denied) && tag('', 'no denial on record');
}

function describe(report) {
  const {user, group, calls, counts, more, more_calls: moreCalls, incomplete} = report;
  const odd = FIELDS.filter(field => /^[\s"]|\s$/.test(chosen[field] ?? '') && field !== 'with' && field !== 'address');
  const notes = [
    odd.length && `Mind the space or the quotes around the ${odd.join(' and the ')}.`,
    incomplete && 'A node did not answer, so some denied calls may be missing.', !counts.length && 'No hits are on record.',
    moreCalls > 0 && `And ${whole(moreCalls)} more calls.`, more > 0 && `And ${whole(more)} more counts.`, group && `In group ${group}.`,
  ];
  const windows = chosen.service ? counts.filter(count => count.kind === 'window').slice(0, MAX_DIALS) : [];
  return [
    html('h3', '', html('span', '', name(user), chosen.service && [' · ', name(chosen.service)]), verdictOf(report)),
    html('ul', 'calls', calls.map((call, i) => callItem(call, counts.find(count => count.call === i && count.blocked)))),
    html('div', 'dials', windows.map(dial)), html('ul', 'counts', counts.map(count => countItem(count, user))),
    html('p', 'muted notes', notes.filter(Boolean).join(' ')),
  ];
}

async function lookUp() {
  if (!chosen || pending === chosen) return;
  const asked = pending = chosen;
  const [answer] = await Promise.all([ask('user', asked).catch(error => error), firstOverview]);
  if (asked !== chosen) return;
  pending = null;
  show('report', answer instanceof Error ? html('p', 'toned bad', answer.status ? answer.message : 'No answer from this node.') : describe(answer));
}

export function refreshLookUp() {
  gotOverview();
  lookUp();
}

const reveal = () => $('lookup-section').scrollIntoView({block: 'nearest'});

async function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B'));
  const asked = chosen = given.get('user') ? questionOf(field => given.get(field)) : null;
  for (const field of FIELDS) form[field].value = chosen?.[field] ?? '';
  $('report').classList.remove('other');
  show('report', html('p', 'muted', chosen ? 'Looking up…' : 'Type a user’s name, or choose a throttled one.'));
  if (!chosen) return;
  await lookUp();
  if (asked === chosen) reveal();
}

const typed = () => hashOf(questionOf(field => form[field].value));

form.oninput = () => $('report').classList.toggle('other', chosen !== null && typed() !== hashOf(chosen));
form.onsubmit = event => {
  event.preventDefault();
  if (typed() === location.hash) followAddress();
  else location.hash = typed();
};
addEventListener('click', event => { // a link to the address that is open already changes nothing by itself
  if (event.target.closest('a')?.hash === location.hash) followAddress();
});
addEventListener('hashchange', followAddress);
history.scrollRestoration = 'manual';
followAddress();
