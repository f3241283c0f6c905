// The status page. It asks its node for an overview of the cluster every second, and redraws from that.
import {ALLOWED, DENIED, SHADOW, bar, bytes, count, drawChart, duration, html, plural, ring, whole} from './draw.js';

const RECENT_SECONDS = 10, NODE_HISTORY_SECONDS = 300, PAGE_HISTORY_SECONDS = 3600;
const HIDDEN_PAUSE_MS = 15000, TIMEOUT_MS = 5000;

const $ = id => document.getElementById(id);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const name = text => html('span', 'name', text);
const tag = (tone, text) => html('span', `tag ${tone}`, text);
const emptyRow = text => html('tr', '', Object.assign(html('td', 'empty', text), {colSpan: 6}));

const seconds = new Map(); // counts by Unix time
let latest = null, latestAt = 0, span = 60, pointerX = null, timer = 0;
let chosen = null; // the pair being looked up

// show changes only what differs, so that a click, the focus or a selection outlives a refresh.
function show(id, ...children) {
  patch($(id), html('div', '', ...children));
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

async function ask(path, parameters) {
  // Without the credentials that the page's own address may hold, which fetch refuses.
  const url = new URL(`api/${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(TIMEOUT_MS)});
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

// remember keeps the seconds that it has: a node that dies takes its share of the history with it.
function remember({history, second: end}) {
  history?.forEach((counts, i) => {
    const age = history.length - 1 - i;
    if (age < 3 || !seconds.has(end - age)) seconds.set(end - age, counts);
  });
  for (const second of seconds.keys()) if (second < end - PAGE_HISTORY_SECONDS) seconds.delete(second);
}

const isDown = node => node.phase === 'lost' || node.phase === 'unreachable';
const rateOf = (counts, node) => counts / Math.min(Math.max(node.seconds, 1), RECENT_SECONDS);

function verdictOf({nodes, partitions}) {
  const down = nodes.filter(isDown).length, short = sum(nodes, node => node.short);
  const troubles = [down && `${plural(down, 'node')} down`, short && `${plural(short, 'partition')} short of copies`].filter(Boolean);
  if (troubles.length) return ['bad', troubles.join(', ')];
  if (nodes.every(node => !node.ready)) return ['bad', 'Not ready'];
  if (nodes.some(node => !node.settled) || sum(nodes, node => node.primaries) !== partitions) return ['warning', 'Partitions are moving'];
  if (nodes.flatMap(problemsOf).length) return ['warning', 'Needs attention'];
  return ['good', nodes.length > 1 && nodes[0].replicas ? 'Healthy' : 'Healthy, without copies'];
}

function problemsOf(node) {
  const full = node.used_bytes > .8 * node.max_bytes &&
    `uses ${whole(100 * node.used_bytes / node.max_bytes)}% of --maxmemory${node.evicted ? `, and has evicted ${plural(node.evicted, 'live key')}` : ''}`;
  return [...node.problems ?? [], full].filter(Boolean).map(problem => `${node.name} ${problem}`);
}

function showVerdict(tone, text) {
  $('verdict').className = `verdict ${tone}`;
  show('verdict', text);
  document.title = tone === 'good' ? 'ringlimit' : `⚠ ${text} · ringlimit`;
}

function showFigures({nodes, self}) {
  const rate = result => sum(nodes, node => rateOf(node.recent[result], node));
  const allowed = rate(ALLOWED), denied = rate(DENIED);
  show('self', `seen from ${self} · ${nodes.find(node => node.name === self).version}`);
  show('allowed', count(allowed));
  show('denied', count(denied));
  show('share', denied > 0 && `· ${count(100 * denied / (allowed + denied))}%`);
  show('commands', count(sum(nodes, node => rateOf(node.commands, node))));
  show('keys', count(sum(nodes, node => node.keys)));
  show('memory', bytes(sum(nodes, node => node.used_bytes)));
  show('memory-max', `of ${bytes(sum(nodes, node => node.max_bytes))}`);
  show('problems', nodes.flatMap(problemsOf).map(problem => html('li', 'warning', problem)));
}

function nodeCard(node, partitions) {
  const line = (...cells) => html('p', 'muted', cells.map(cell => html('span', '', cell)));
  const tone = isDown(node) ? 'bad' : node.ready && !node.short && !problemsOf(node).length ? 'good' : 'warning';
  const state = node.phase === 'lost' ? `lost ${duration(1000 * node.seconds, 1)} ago`
    : node.phase !== 'active' ? node.phase : node.short ? `${whole(node.short)} short of copies` : `up ${duration(1000 * node.seconds, 2)}`;
  const title = html('p', '', name(node.name), tag(tone, state));
  if (isDown(node)) return html('div', 'node bad', title, line(node.phase === 'lost' ? 'It vanished without leaving.' : 'It did not answer in time.'));
  const card = html('div', `node ${tone}`, title, bar([node.primaries / partitions, ''], [node.copies / partitions, 'faint']),
    line(`${whole(node.primaries)} primary · ${whole(node.copies)} copies`, `lag ${whole(node.lag_ms)} ms`),
    line(`${count(rateOf(node.recent[ALLOWED] + node.recent[DENIED], node))} /s · ${count(node.keys)} keys`, bytes(node.used_bytes)),
    ...(node.regions ?? []).map(region => line(`to region ${region.name}`, `lag ${whole(region.lag_ms)} ms`)));
  card.title = `${node.addr}, version ${node.version}`;
  return card;
}

function showNodes({nodes, partitions}) {
  const zones = Map.groupBy(nodes, node => node.zone);
  show('partitions', `${whole(nodes.filter(node => !isDown(node)).length)} of ${whole(nodes.length)} up, sharing ${whole(partitions)} partitions`);
  show('zones', [...zones.keys()].sort().map(zone =>
    html('div', 'zone', html('h3', '', zone ? `Zone ${zone}` : 'No zone'), zones.get(zone).map(node => nodeCard(node, partitions)))));
}

const limitOf = denial => (denial.policy === 'default' ? '' : `${denial.policy}: `) + denial.limit_text;
const isChosen = row => row.user === chosen?.user && row.service === chosen?.service;

function showTop({top}) {
  show('top', top.map(row => {
    const line = html('tr', isChosen(row) ? 'chosen' : '',
      html('td', '', html('button', 'name', row.user)), html('td', '', name(row.service)), html('td', 'number', count(row.denied)),
      html('td', 'wide', bar([row.denied / top[0].denied, 'denied'])), html('td', 'wide muted', limitOf(row)),
      html('td', 'wide number muted', row.seconds_ago <= 1 ? 'now' : `${row.seconds_ago}s ago`));
    line.title = `${row.user} · ${row.service}`; // a long name is cut short
    Object.assign(line.dataset, {user: row.user, service: row.service});
    return line;
  }), !top.length && emptyRow('Nobody was throttled in the last minute.'));
}

function showServices({services, nodes}) {
  const oldest = nodes.filter(node => !isDown(node)).reduce((a, b) => a.seconds >= b.seconds ? a : b);
  const most = services && services[0].recent[ALLOWED] + services[0].recent[DENIED];
  const cell = (n, tone) => html('td', n ? `number ${tone}` : 'number muted', n ? count(rateOf(n, oldest)) : '–');
  show('services', services?.map(({name: service, recent}) => html('tr', '',
    html('td', '', name(service)), html('td', 'wide', bar([recent[ALLOWED] / most, 'allowed'], [recent[DENIED] / most, 'denied'])),
    cell(recent[ALLOWED], ''), cell(recent[DENIED], 'toned denied'), cell(recent[SHADOW], 'toned warning'),
  )) ?? emptyRow(`No RATELIMIT calls in the last ${RECENT_SECONDS} seconds.`));
}

function ruleRow(rule) {
  const any = text => html('span', 'muted', text);
  const kind = ['group', 'address'].find(field => rule[field]);
  return html('tr', '',
    html('td', '', rule.user ? name(rule.user) : kind ? [any(`${kind} `), name(rule[kind])] : any('everyone')),
    html('td', '', rule.service ? name(rule.service) : any('any')),
    html('td', '', rule.limits, rule.policy && tag('', `policy ${rule.policy}`), rule.kind === 'shadow' && tag('warning', 'shadow'),
      rule.kind === 'override' && tag('bad', `override, ${duration(rule.left_ms ?? 0, 1)} left`),
      rule.kind === 'built-in' && tag('', 'built in')));
}

function scopeOf(rule) {
  return ['user', 'group', 'address', 'service'].filter(field => rule[field]).map(field => `${field} ${rule[field]}`).join(' and ');
}

function showRules({rules}) {
  const unlisted = rules.total - rules.lines.length;
  show('source', [rules.location || rules.source, rules.members && plural(rules.members, 'group member')].filter(Boolean).join(' · '));
  const hasDefault = rules.lines.some(rule => rule.kind === 'rule' && !rule.policy && !scopeOf(rule));
  show('rules', !hasDefault && ruleRow({kind: 'built-in', limits: rules.built_in}), rules.lines.map(ruleRow),
    unlisted > 0 && emptyRow(`And ${whole(unlisted)} more. Look a user up to see their rule.`));
}

function showChart() {
  if (latest) drawChart($('chart'), seconds, latest.second, span, pointerX);
}

// strayDenial is the pair's last denial, if its limit is not the rule's: the caller gave one, or the rule has changed.
function strayDenial({limits}) {
  const denial = latest?.top.find(isChosen);
  return limits.some(limit => limit.window_ms === denial?.window_ms && limit.max === denial.limit) ? undefined : denial;
}

function explain({rule, built_in: builtIn, group, owner}, denial) {
  const source = builtIn ? 'the built-in default' : `the ${rule.kind} for ${scopeOf(rule) || 'everyone'}`;
  return [
    `${rule.limits}, by ${source}${rule.kind === 'override' ? '' : ', unless the caller passes LIMIT or GROUP'}.`,
    denial && `The last denial was under ${limitOf(denial)}.`, group && `In group ${group}.`, `Held by ${owner}.`,
  ].filter(Boolean).join(' ');
}

// windowsOf joins the rule's windows with those that have hits, and with the one that denied. An override beats that.
function windowsOf({rule, limits, rings}, denial) {
  const windows = new Map(limits.map(limit => [limit.window_ms, {...limit, hits: []}]));
  if (denial && rule.kind !== 'override') windows.set(denial.window_ms, {window_ms: denial.window_ms, max: denial.limit, hits: []});
  for (const held of rings) windows.set(held.window_ms, {...windows.get(held.window_ms), ...held});
  return [...windows.values()].sort((a, b) => a.window_ms - b.window_ms);
}

function describe(pair) {
  const denial = strayDenial(pair);
  return [windowsOf(pair, denial).map(ring), explain(pair, denial)];
}

async function lookUp() {
  const asked = chosen;
  if (!asked) return;
  const [rings, why] = await ask('pair', asked).then(describe, error => [[], error.message]);
  if (asked !== chosen) return;
  show('rings', rings);
  show('why', why);
}

function choose(user, service) {
  chosen = {user, service};
  $('lookup').user.value = user;
  $('lookup').service.value = service;
  if (latest) showTop(latest);
  lookUp();
}

// pick is a choice of the operator's. It goes into the address, so that a link to the page shows it too.
function pick(user, service) {
  choose(user, service);
  history.replaceState(null, '', `#${new URLSearchParams(chosen)}`);
}

function chooseFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.get('user') && given.get('service')) choose(given.get('user'), given.get('service'));
}

function showOverview(overview) {
  [latest, latestAt] = [overview, Date.now()];
  remember(overview);
  showVerdict(...verdictOf(overview));
  for (const part of [showFigures, showChart, showNodes, showTop, showServices, showRules]) part(overview);
  const typing = $('lookup').user.value || $('lookup').service.value;
  if (!chosen && !typing && overview.top.length) choose(overview.top[0].user, overview.top[0].service);
  else if (!document.hidden) lookUp();
}

async function refresh() {
  const missing = Math.min(Math.ceil((Date.now() - latestAt + 2 * TIMEOUT_MS) / 1000), NODE_HISTORY_SECONDS);
  const overview = await ask('overview', {seconds: missing}).catch(() => null);
  clearTimeout(timer);
  // Half-way through the node's next second, when every node has closed the one before.
  timer = setTimeout(refresh, document.hidden ? HIDDEN_PAUSE_MS : overview ? 1500 - overview.millisecond : 1000);
  document.body.classList.toggle('stale', !overview);
  if (overview) showOverview(overview);
  else showVerdict('bad', `No answer from this node${latest ? ` for ${duration(Date.now() - latestAt, 1)}` : ''}`);
}

$('lookup').onsubmit = event => {
  event.preventDefault();
  pick(event.target.user.value, event.target.service.value);
};
$('top').onclick = event => {
  const {user, service} = event.target.closest('tr').dataset;
  if (!user) return;
  pick(user, service);
  $('lookup').parentNode.scrollIntoView({block: 'nearest', behavior: 'smooth'});
};
$('chart').onpointermove = $('chart').onpointerleave = event => {
  pointerX = event.type === 'pointermove' ? event.clientX - $('chart').getBoundingClientRect().left : null;
  showChart();
};
const spanButtons = document.querySelectorAll('.spans button');
spanButtons.forEach(button => button.onclick = () => {
  span = Number(button.dataset.seconds);
  spanButtons.forEach(other => other.ariaPressed = other === button);
  showChart();
});
addEventListener('resize', showChart);
addEventListener('hashchange', chooseFromAddress);
document.addEventListener('visibilitychange', refresh);
chooseFromAddress();
refresh();
