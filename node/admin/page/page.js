// The status page. It asks its node for an overview of the cluster every second, and redraws from that.
import {ALLOWED, DENIED, SHADOW, bar, bytes, count, drawChart, duration, emptyRow, html, lag, name, plural, tag, whole} from './draw.js';
import {$, TIMEOUT_MS, ask, show} from './live.js';
import {refreshLookUp} from './lookup.js';
import {onRulesQuestion, rulesQuestion, showRules} from './rules.js';
import {onTopQuestion, showTop, topQuestion} from './top.js';

const RECENT_SECONDS = 10, TOP_SECONDS = 60, NODE_HISTORY_SECONDS = 300, PAGE_HISTORY_SECONDS = 3600;
const HIDDEN_PAUSE_MS = 15000;

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

const seconds = new Map(); // {counts, partial} by Unix time
let latest = null, latestAt = 0, span = 60, pointerX = null, timer = 0, refreshes = 0;

// A node that stops takes its share of the history with it.
const isPartial = (overview, age) => age >= overview.whole_seconds;

// remember keeps a whole second that it has, rather than take a partial one.
function remember(overview) {
  const {history, second: end} = overview;
  history?.forEach((counts, i) => {
    const age = history.length - 1 - i, had = seconds.get(end - age), partial = isPartial(overview, age);
    if (!had || (partial === had.partial ? age < 3 : !partial)) seconds.set(end - age, {counts, partial});
  });
  for (const second of seconds.keys()) if (second < end - PAGE_HISTORY_SECONDS) seconds.delete(second);
}

function showGaps(overview) {
  const mark = span => isPartial(overview, span - 1) && tag('warning', 'incomplete');
  show('rates-gap', mark(RECENT_SECONDS) && 'These rates are incomplete: a node has just stopped or started, or does not answer.');
  show('services-gap', mark(RECENT_SECONDS));
  show('top-gap', mark(TOP_SECONDS));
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

function showFigures({nodes, self, region}) {
  const rate = result => sum(nodes, node => rateOf(node.recent[result], node));
  const allowed = rate(ALLOWED), denied = rate(DENIED);
  show('self', `seen from ${self}${region && ` in region ${region}`} · ${nodes.find(node => node.name === self).version}`);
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
    line(`${whole(node.primaries)} primary · ${whole(node.copies)} copies`, lag(node.lag_ms)),
    line(`${count(rateOf(node.recent[ALLOWED] + node.recent[DENIED], node))} /s · ${count(node.keys)} keys`, bytes(node.used_bytes)),
    ...(node.regions ?? []).map(region => line(`to region ${region.name}`, lag(region.lag_ms))));
  card.title = `${node.addr}, version ${node.version}`;
  return card;
}

function showNodes({nodes, partitions}) {
  const zones = Map.groupBy(nodes, node => node.zone);
  show('partitions', `${whole(nodes.filter(node => !isDown(node)).length)} of ${whole(nodes.length)} up, sharing ${whole(partitions)} partitions`);
  show('zones', [...zones.keys()].sort().map(zone =>
    html('div', 'zone', html('h3', '', zone ? `Zone ${zone}` : 'No zone'), zones.get(zone).map(node => nodeCard(node, partitions)))));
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

function showChart() {
  if (latest) drawChart($('chart'), seconds, latest.second, span, pointerX);
}

function showOverview(overview) {
  [latest, latestAt] = [overview, Date.now()];
  remember(overview);
  showVerdict(...verdictOf(overview));
  for (const part of [showFigures, showGaps, showChart, showNodes, showTop, showServices, showRules]) part(overview);
  if (!document.hidden) refreshLookUp();
}

function showFailure(error) {
  if (error.status === 401) showVerdict('bad', 'The password has changed');
  else if (error.status === 503) showVerdict('bad', error.message);
  else showVerdict('bad', `No answer from this node${latest ? ` for ${duration(Date.now() - latestAt, 1)}` : ''}`);
}

async function refresh() {
  // While a node's figures are missing, ask for all of the history: they may come back.
  const sinceMs = latest?.whole_seconds === 0 ? Infinity : Date.now() - latestAt + 2 * TIMEOUT_MS, turn = ++refreshes;
  const question = {seconds: Math.min(Math.ceil(sinceMs / 1000), NODE_HISTORY_SECONDS), ...topQuestion(), ...rulesQuestion()};
  const [overview, error] = await ask('overview', question).then(answer => [answer], error => [null, error]);
  if (turn !== refreshes) return;
  clearTimeout(timer);
  // Half-way through the node's next second, when every node has closed the one before.
  timer = setTimeout(refresh, document.hidden ? HIDDEN_PAUSE_MS : overview ? 1500 - overview.millisecond : 1000);
  document.body.classList.toggle('stale', !overview);
  $('sign-in').hidden = error?.status !== 401;
  if (overview) showOverview(overview);
  else showFailure(error);
}

$('sign-in').onclick = () => location.reload(); // for which the browser asks
onTopQuestion(refresh);
onRulesQuestion(refresh);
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
document.addEventListener('visibilitychange', refresh);
refresh();
