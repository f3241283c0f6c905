// The look-up of a user. The node works out every figure, and this only words them. The question is the address's #part.
import {bar, duration, html, name, svg, tag, wait, whole} from './draw.js';
import {$, ask, show} from './live.js';

const FIELDS = ['user', 'service', 'account', 'address', 'group'];
const MAX_DIALS = 4, DIAL_NAME_LETTERS = 16;
const KINDS = {window: 'sliding window', calendar: 'calendar count', bucket: 'token bucket', concurrent: 'calls in flight'};

const form = $('lookup');
let chosen = null, pending = null, overview = null;
// The first overview names the policies, and the parts above the look-up take their room with it.
const {promise: firstOverview, resolve: gotOverview} = Promise.withResolvers();

const questionOf = valueOf => Object.fromEntries(FIELDS.map(field => [field, valueOf(field)]).filter(([, value]) => value));
export const hashOf = question => `#${new URLSearchParams(questionOf(field => question[field]))}`;
export const linkTo = (question, text) => Object.assign(html('a', 'name', text), {href: hashOf(question)});
export const isChosen = row => row.user === chosen?.user && row.service === chosen.service;

const toneOf = ({blocked}) => blocked ? 'denied' : 'allowed';
const blockedFor = ms => ms < 0 ? 'always denied' : `blocked for ${wait(ms)}`;

function stateOf(count) {
  if (count.kind === 'unlimited') return 'no limit';
  if (!count.blocked) return count.capacity < 0 ? 'limit not known' : `${whole(count.remaining)} left`;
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
  const owner = count.subject || 'everyone', letters = [...owner], used = whole(count.used);
  const of = `${capacity < 0 ? '' : `of ${whole(capacity)} `}in ${duration(windowMs)}`;
  return svg('svg', {class: toneOf(count), viewBox: '-105 -114 210 218', role: 'img', 'aria-label': `${owner}: ${used} ${of}`},
    svg('circle', {class: 'track', r: 86}), svg('path', {class: 'grid', d: 'M0 -101v30'}), svg('text', {y: -104}, 'now'), marks,
    svg('text', {y: -34}, letters.length > DIAL_NAME_LETTERS ? `${letters.slice(0, DIAL_NAME_LETTERS - 1).join('')}…` : owner),
    svg('text', {class: used.length > 7 ? 'used long' : 'used', y: -2}, used), svg('text', {y: 17}, of),
    svg('text', {class: 'state', y: 36}, count.blocked ? 'blocked' : stateOf(count)));
}

function whoseCount({policy, subject, shared}, user) {
  if (policy === 'default') return '';
  return ` · policy ${policy}${shared ? ', shared by all callers' : subject === user ? '' : `, for ${subject}`}`;
}

function usageOf(count) {
  const window = count.limit || count.kind !== 'window' ? '' : ` in ${duration(count.window_ms)}`;
  return KINDS[count.kind] && [
    `${whole(count.used)} ${count.kind === 'concurrent' ? 'open' : 'used'}${window}`,
    count.kind === 'calendar' && count.reset_after_ms > 0 && `starts again in ${wait(count.reset_after_ms)}`,
  ].filter(Boolean).join(', ');
}

function countItem(count, user) {
  const service = !count.service ? 'any service' : chosen.service ? name(count.service) : linkTo({...chosen, service: count.service}, count.service);
  const source = {'built-in': 'the built-in default', caller: 'the caller’s limit'}[count.source] ?? count.rule;
  return html('li', toneOf(count),
    html('p', '', html('span', 'scope', service, html('span', 'muted', whoseCount(count, user))), html('span', 'state', stateOf(count))),
    count.capacity > 0 && bar([Math.min(count.used / count.capacity, 1), '']),
    html('p', '', html('span', 'limit', count.limit || KINDS[count.kind] || count.kind), html('span', 'usage', usageOf(count))),
    html('p', 'muted source', source));
}

// unasked lists the policies that may deny a call by something that the question leaves out.
function unasked() {
  const lacks = {account: !chosen.account, address: !chosen.address && !chosen.user.startsWith('ip:')};
  const fieldOf = ({per}) => per.replace('subnet', 'address').split(',')[0];
  return overview.rules.policies.map(policy => ({...policy, field: fieldOf(policy)})).filter(policy => lacks[policy.field]);
}

function verdictOf(blocked, retryMs, counts) {
  if (blocked) return tag('denied', blockedFor(retryMs));
  const others = unasked().map(policy => policy.name);
  const denial = overview.top.find(row => row.user === chosen.user && row.service === (chosen.service ?? row.service) && others.includes(row.policy));
  if (denial) return tag('warning', `lately denied by ${denial.policy}`);
  if (counts.some(count => !count.limit)) return tag('', 'may be blocked');
  return others.length ? tag('', 'not blocked by these counts') : tag('allowed', 'not blocked');
}

function describe({user, group, blocked, retry_after_ms: retryMs, counts, more}) {
  const hints = [...Map.groupBy(unasked(), policy => policy.field)].map(([field, policies]) =>
    `If the calls give an ${field}, add it to see its counts in ${policies.map(policy => policy.name).join(', ')}.`);
  const notes = [!counts.length && 'No hits are on record.', more > 0 && `And ${whole(more)} more counts.`, group && `In group ${group}.`, ...hints];
  const windows = chosen.service ? counts.filter(count => count.kind === 'window').slice(0, MAX_DIALS) : [];
  return [
    html('h3', '', html('span', '', name(user), chosen.service && [' · ', name(chosen.service)]), verdictOf(blocked, retryMs, counts)),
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
  show('report', answer instanceof Error ? html('p', 'toned bad', answer.message) : describe(answer));
}

export function refreshLookUp(latest) {
  overview = latest;
  gotOverview();
  lookUp();
}

const reveal = () => $('lookup-section').scrollIntoView({block: 'nearest'});

async function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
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
