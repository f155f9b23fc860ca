import { readFileSync, writeFileSync } from 'node:fs';
import { SECTIONS } from '../rows/index.js';
import type { Row } from '../rows/row.js';
import { rateChart } from './chart.js';
import { readResults, writeFormatted, type Results } from './results.js';
import { judge } from './verdict.js';

const PAGE = '../../docs/performance.md';
const CHART = 'performance-snapshot.svg';
const HEADINGS = ['Row', 'Work', 'Ours', 'Against', 'Ratio', 'Target', 'Outcome', 'Rounds'];

function table(rows: Row[], results: Results): string {
  const body = rows.flatMap(({ name, lines }) =>
    lines.map((line, index) => {
      const { ours, base, ratio, target, outcome } = judge(line, name, results);
      const rounds = results[name]?.sides[line.side ?? 'ours']?.figures[line.figure]?.length;
      const label = index === 0 ? `\`${name}\`` : '';
      return [label, line.work, ours || 'not measured', base, ratio, target, outcome, rounds ?? ''];
    }),
  );
  return [HEADINGS, HEADINGS.map(() => '---'), ...body]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

function environments(results: Results): string {
  const all = [...new Set(Object.values(results).map((row) => row.environment))];
  const rowsOn = (environment?: string): string[] =>
    Object.keys(results).filter((name) => results[name]!.environment === environment);
  return all
    .map((each) => `${all.length > 1 ? rowsOn(each).join(', ') : 'Every row'}: ${each}.`)
    .join('\n\n');
}

/** Writes the chart, and returns the Markdown that shows it. */
function chart({ snapshot }: Results): string {
  if (!snapshot) return '';
  const title = 'Jobs a second while an old snapshot is held';
  const svg = rateChart(
    title,
    Object.entries(snapshot.sides).map(([side, { timeline = [] }]) => [side, timeline]),
  );
  writeFileSync(`../../docs/${CHART}`, svg);
  return `![${title}](${CHART})`;
}

/** Rewrites the marked parts of the performance page from the committed results. */
export async function render(): Promise<void> {
  const results = readResults();
  const parts = [
    ...Object.entries(SECTIONS).map(([name, rows]) => [name, table(rows, results)]),
    ['chart', chart(results)],
    ['environment', environments(results)],
  ];
  let page = readFileSync(PAGE, 'utf8');
  for (const [name, content] of parts) {
    const marked = new RegExp(`(<!-- bench:${name} -->).*?(<!-- /bench -->)`, 's');
    if (!marked.test(page)) throw new Error(`docs/performance.md has no marker for ${name}.`);
    page = page.replace(marked, (_, start, end) => `${start}\n\n${content}\n\n${end}`);
  }
  await writeFormatted(PAGE, page);
}
