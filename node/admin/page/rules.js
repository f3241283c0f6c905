// The list of rules and profiles.
import {emptyRow, html, name, plural, tag, wait, whole} from './draw.js';
import {$, show} from './live.js';

const FIRST_ROWS = 20, MORE_ROWS = 100, MAX_ROWS = 1000; // of each policy, and of the profiles

let rows = FIRST_ROWS;

export const rulesQuestion = () => ({rule_rows: rows, rule_filter: $('rule-filter').value.trim()});

export function onRulesQuestion(refresh) {
  const list = wanted => {
    rows = wanted;
    refresh();
  };
  $('rule-filter').oninput = () => list(FIRST_ROWS);
  $('more-rules').onclick = () => list(rows + MORE_ROWS);
}

const muted = text => html('span', 'muted', text);
const titleRow = (...parts) => html('tr', '', Object.assign(html('th', 'policy', ...parts), {colSpan: 3}));
const noteRow = text => html('tr', '', Object.assign(html('td', 'muted', text), {colSpan: 3}));

function ruleRow(rule) {
  const kind = ['account', 'group', 'address'].find(field => rule[field]);
  return html('tr', '',
    html('td', '', rule.user ? name(rule.user) : kind ? [muted(`${kind} `), name(rule[kind])] : muted('everyone'), rule.with && muted(` with ${rule.with}`)),
    html('td', '', rule.service ? name(rule.service) : muted('any')),
    html('td', '', rule.limits, rule.kind === 'shadow' && tag('warning', 'shadow'),
      rule.kind === 'override' && tag('bad', `override, ${wait(rule.left_ms ?? 0)} left`),
      rule.kind === 'built-in' && tag('', 'built in')));
}

const sectionRows = ({lines, more}) => [...lines.map(ruleRow), more > 0 && noteRow(`And ${whole(more)} more.`)];

function policyRows(policy, alone) {
  const title = titleRow('Policy ', name(policy.name), html('small', '', policy.per === 'none' ? ' one count for everything' : ` per ${policy.per}`),
    policy.fair && html('small', '', `, fair by ${policy.fair}`), policy.global && [' ', tag('', 'global')]);
  return [(!alone || policy.global) && title, ...policy.prices.map(noteRow), ...sectionRows(policy)];
}

export function showRules({rules}) {
  const {policies, profiles} = rules, sections = [...policies, profiles];
  const listed = policies.filter(policy => policy.lines.length || !rulesQuestion().rule_filter);
  show('source', [rules.location || rules.source, rules.members && plural(rules.members, 'group member')].filter(Boolean).join(' · '));
  show('rules', listed.flatMap(policy => policyRows(policy, policies.length === 1)),
    profiles.lines.length > 0 && [titleRow('Profiles'), ...sectionRows(profiles)],
    !listed.length && !profiles.lines.length && emptyRow('No rule matches that.'));
  $('more-rules').hidden = rows >= MAX_ROWS || !sections.some(section => section.more);
}
