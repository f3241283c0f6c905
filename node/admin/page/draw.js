// Elements, figures and drawings. Text only ever becomes text nodes, so a name can hold anything.

// Counts are arrays, in this order.
export const ALLOWED = 0, DENIED = 1, SHADOW = 2;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(child => child || child === 0));
  return element;
}

export const html = (tag, classes, ...children) => fill(document.createElement(tag), {class: classes}, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
export const name = text => html('span', 'name', text);
export const tag = (tone, text) => html('span', `tag ${tone}`, text);
export const emptyRow = text => html('tr', '', Object.assign(html('td', 'empty', text), {colSpan: 6}));

// shorten cuts out a name's middle, as long names tend to differ at an end.
export function shorten(text, most) {
  const letters = [...text], tail = Math.floor(most / 2);
  return letters.length > most ? `${letters.slice(0, most - tail - 1).join('')}…${letters.slice(-tail).join('')}` : text;
}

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

// wait gives a time to the second, or under a second to the millisecond. It is never rounded down.
export const wait = ms => duration(ms > 1000 ? Math.ceil(ms / 1000) * 1000 : ms);

export const lag = ms => `lag ${ms < 1000 ? `${whole(ms)} ms` : `${whole(ms / 1000)} s`}`;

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
// A run is partial if it lacks some node's figures.
function runsOf(history, end, span) {
  const step = Math.ceil(span / 300), runs = [[]];
  for (let first = Math.ceil((end - span) / step) * step; first <= end; first += step) {
    const seconds = Array.from({length: step}, (_, i) => history.get(first + i)).filter(Boolean);
    const mean = result => seconds.reduce((sum, {counts}) => sum + counts[result], 0) / seconds.length;
    const partial = seconds.some(second => second.partial);
    if (!seconds.length || partial !== runs.at(-1)[0]?.partial) runs.push([]);
    if (seconds.length) runs.at(-1).push({second: first, partial, counts: [mean(ALLOWED), mean(DENIED)]});
  }
  return runs.filter(run => run.length);
}

const clock = second => new Date(second * 1000).toLocaleTimeString('en-GB');

// drawChart draws the span seconds up to end, from a map of seconds to {counts, partial}, with a reading at pointerX.
export function drawChart(chart, history, end, span, pointerX) {
  const {width, height} = chart.getBoundingClientRect(), left = 40, right = width - 4, top = 22, bottom = height - 20;
  if (right <= left) return;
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
  for (const run of runs.filter(run => run[0].partial)) {
    const from = x(run[0].second), width = Math.min(x(run.at(-1).second + 1), right) - from;
    parts.push(svg('rect', {class: 'gap', x: from, y: top, width, height: bottom - top}));
    if (width > 70) parts.push(svg('text', {x: from + width / 2, y: top + 14, 'text-anchor': 'middle'}, 'incomplete'));
  }
  const tones = ['allowed', 'denied'];
  tones.forEach((tone, result) => runs.forEach(run => {
    const line = 'M' + run.map(point => `${x(point.second)} ${y(point.counts[result])}`).join('L');
    if (!run[0].partial) parts.push(svg('path', {class: `area ${tone}`, d: `${line}V${bottom}H${x(run[0].second)}Z`}));
    parts.push(svg('path', {class: `curve ${tone}${run[0].partial ? ' partial' : ''}`, d: line}));
  }));
  if (pointerX !== null && points.length) {
    const distance = point => Math.abs(x(point.second) - pointerX);
    const {second, counts, partial} = points.reduce((a, b) => distance(a) <= distance(b) ? a : b);
    parts.push(
      svg('path', {class: 'grid', d: `M${x(second)} ${top}V${bottom}`}),
      ...tones.map((tone, result) => svg('circle', {class: `point ${tone}`, cx: x(second), cy: y(counts[result]), r: 4})),
      svg('text', {class: 'reading', x: Math.min(Math.max(x(second), 140), width - 140), y: 12, 'text-anchor': 'middle'},
        `${clock(second)} · ${count(counts[ALLOWED])} allowed · ${count(counts[DENIED])} denied${partial ? ' · incomplete' : ''}`));
  }
  chart.replaceChildren(...parts);
}
