// Elements, figures and drawings. Text only ever becomes text nodes, so a name can hold anything.

// Counts are arrays, in this order.
export const ALLOWED = 0, DENIED = 1, SHADOW = 2;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(child => child || child === 0));
  return element;
}

export const html = (tag, classes, ...children) => fill(document.createElement(tag), {class: classes}, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
export const whole = n => Math.round(n).toLocaleString('en');
export const count = n => n >= 1e5 ? compact.format(n) : n >= 10 ? whole(n) : String(+n.toFixed(1));
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? '' : 's'}`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${+(n / 1024 ** power).toFixed(1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

// duration gives the largest units of a time: all of them for a window, fewer for a glance.
export function duration(ms, units = 5) {
  const parts = [];
  for (const [unit, size] of [['d', 864e5], ['h', 36e5], ['m', 6e4], ['s', 1e3], ['ms', 1]]) {
    if (ms >= size) parts.push(Math.floor(ms / size) + unit);
    if (parts.length && --units === 0) break;
    ms %= size;
  }
  return parts.join('') || '0s';
}

// bar takes [share, classes] for each of its parts.
export function bar(...parts) {
  return html('div', 'bar', parts.map(([share, classes]) => {
    const part = html('i', classes);
    part.style.width = `${100 * share}%`;
    return part;
  }));
}

// roundUp gives a top for an axis whose half is a round number too.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 2, 3, 4, 6, 8, 10].find(step => step * power >= n);
}

// runsOf averages the history into at most 300 points, and breaks the line where seconds are missing.
function runsOf(history, end, span) {
  const step = Math.ceil(span / 300), runs = [[]];
  for (let first = Math.ceil((end - span) / step) * step; first <= end; first += step) {
    const seconds = Array.from({length: step}, (_, i) => history.get(first + i)).filter(Boolean);
    const mean = result => seconds.reduce((sum, counts) => sum + counts[result], 0) / seconds.length;
    if (seconds.length) runs.at(-1).push({second: first, counts: [mean(ALLOWED), mean(DENIED)]});
    else if (runs.at(-1).length) runs.push([]);
  }
  return runs.filter(run => run.length);
}

const clock = second => new Date(second * 1000).toLocaleTimeString('en-GB');

// drawChart draws the span seconds up to end, from a map of seconds to counts, with a reading at pointerX.
export function drawChart(chart, history, end, span, pointerX) {
  const {width, height} = chart.getBoundingClientRect(), left = 40, right = width - 4, top = 22, bottom = height - 20;
  const runs = runsOf(history, end, span), points = runs.flat();
  const most = roundUp(Math.max(10, ...points.flatMap(point => point.counts)));
  const x = second => right - (end - second) / span * (right - left), y = n => bottom - n / most * (bottom - top);
  const parts = [0, most / 2, most].flatMap(n => [
    svg('path', {class: 'grid', d: `M${left} ${y(n)}H${right}`}),
    svg('text', {x: left - 8, y: y(n) + 4, 'text-anchor': 'end'}, compact.format(n)),
  ]);
  const every = span / (width < 600 ? 3 : span === 300 ? 5 : 6);
  for (let second = Math.floor(end / every) * every; x(second) > left + 20; second -= every) {
    if (x(second) < right - 24) parts.push(svg('text', {x: x(second), y: height - 3, 'text-anchor': 'middle'}, clock(second)));
  }
  const tones = ['allowed', 'denied'];
  tones.forEach((tone, result) => runs.forEach(run => {
    const line = 'M' + run.map(point => `${x(point.second)} ${y(point.counts[result])}`).join('L');
    parts.push(svg('path', {class: `area ${tone}`, d: `${line}V${bottom}H${x(run[0].second)}Z`}), svg('path', {class: `curve ${tone}`, d: line}));
  }));
  if (pointerX !== null && points.length) {
    const distance = point => Math.abs(x(point.second) - pointerX);
    const {second, counts} = points.reduce((a, b) => distance(a) <= distance(b) ? a : b);
    parts.push(
      svg('path', {class: 'grid', d: `M${x(second)} ${top}V${bottom}`}),
      ...tones.map((tone, result) => svg('circle', {class: `point ${tone}`, cx: x(second), cy: y(counts[result]), r: 4})),
      svg('text', {class: 'reading', x: Math.min(Math.max(x(second), 140), width - 140), y: 12, 'text-anchor': 'middle'},
        `${clock(second)} · ${count(counts[ALLOWED])} allowed · ${count(counts[DENIED])} denied`));
  }
  chart.replaceChildren(...parts);
}

// stateOf says what a call of cost 1 would be told.
function stateOf(hits, used, max, windowMs) {
  if (max === undefined) return 'the caller’s limit';
  if (used < max) return `${count(max - used)} left`;
  const freeing = hits.find(([, cost]) => (used -= cost) < max);
  return freeing ? `full for ${duration(windowMs - freeing[0], 1)}` : 'always denied';
}

// ring draws one window as a dial. A hit comes in at the top, and expires when it has gone round.
export function ring({window_ms: windowMs, hits, max}) {
  const used = hits.reduce((sum, [, cost]) => sum + cost, 0), heaviest = Math.max(...hits.map(([, cost]) => cost));
  const marks = hits.map(([ageMs, cost]) => {
    const reach = 3 + 6 * cost / heaviest;
    return svg('path', {class: 'hit', d: `M0 ${-86 - reach}v${2 * reach}`, transform: `rotate(${360 * ageMs / windowMs})`, opacity: 1 - .6 * ageMs / windowMs});
  });
  const of = `${max === undefined ? '' : `of ${count(max)} `}in ${duration(windowMs)}`;
  return svg('svg', {class: used >= max ? 'denied' : 'allowed', viewBox: '-105 -114 210 218', role: 'img', 'aria-label': `${used} ${of}`},
    svg('circle', {class: 'track', r: 86}), svg('path', {class: 'grid', d: 'M0 -101v30'}), svg('text', {y: -104}, 'now'), marks,
    svg('text', {class: 'used', y: -4}, count(used)), svg('text', {y: 15}, of),
    svg('text', {class: 'state', y: 34}, stateOf(hits, used, max, windowMs)));
}
