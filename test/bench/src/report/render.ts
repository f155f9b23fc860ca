import { readFileSync, writeFileSync } from 'node:fs';
import { median } from '../measure.js';
import { SECTIONS } from '../rows/index.js';
import type { Row } from '../rows/row.js';
import { slowName } from '../rows/slow-disk.js';
import { ADDED_FLUSH_MS } from '../trial/disk.js';
import { rateChart } from './chart.js';
import { headlineCells } from './headlines.js';
import { readResults, writeFormatted, type Results } from './results.js';
import { formatNumber, judge } from './verdict.js';

const CHART = 'performance-snapshot.svg';
/** The sections that help a user choose. The others are on the contributors' page. */
const FOR_USERS = ['throughput', 'slow-disk', 'writes', 'workflows', 'shared-state'];
const HEADINGS = ['Row', 'Work', 'Ours', 'Against', 'Ratio', 'Rounds'];

function markdownTable(headings: string[], body: (string | number)[][]): string {
  return [headings, headings.map(() => '---'), ...body]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

function table(rows: Row[], results: Results): string {
  const body = rows.flatMap(({ name, lines }) =>
    lines.map((line, index) => {
      const { ours, base, ratio } = judge(line, name, results);
      const rounds = results[name]?.sides[line.side ?? 'ours']?.figures[line.figure]?.length;
      const label = index === 0 ? `\`${name}\`` : '';
      return [label, line.work, ours || 'not measured', base, ratio, rounds ?? ''];
    }),
  );
  return markdownTable(HEADINGS, body);
}

function ownDisk(results: Results): string {
  const flushes = Object.values(results).flatMap(({ flushMs }) => flushMs ?? []);
  return flushes.length > 0
    ? `a local disk that flushes in ${formatNumber(median(flushes) * 1000)} µs`
    : 'a local disk';
}

/** The README's tables, one for each disk that was measured. */
function headlines(results: Results): string {
  const headings = ['Work', 'This package', 'Best peer, untuned', 'Best peer, tuned'];
  const disks: [caption: string, string[][]][] = [
    [`On ${ownDisk(results)}:`, headlineCells(results, (row) => row)],
    [
      `With ${ADDED_FLUSH_MS} ms added to each flush, as on a cloud volume. Redis waits for no flush:`,
      headlineCells(results, slowName),
    ],
  ];
  return disks
    .filter(([, body]) => body.length > 0)
    .map(([caption, body]) => `${caption}\n\n${markdownTable(headings, body)}`)
    .join('\n\n');
}

function environments(results: Results): string {
  const all = Map.groupBy(Object.keys(results), (name) => results[name]!.environment);
  // The commonest needs no list of its rows.
  return [...all]
    .sort(([, a], [, b]) => a.length - b.length)
    .map(([environment, rows], index) => {
      const rest = index === 0 ? 'Every row' : 'Every other row';
      return `${index < all.size - 1 ? rows.join(', ') : rest}: ${environment}.`;
    })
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

async function fillIn(file: string, parts: Record<string, string>): Promise<void> {
  let page = readFileSync(`../../${file}`, 'utf8');
  for (const [name, content] of Object.entries(parts)) {
    const marked = new RegExp(`(<!-- bench:${name} -->).*?(<!-- /bench -->)`, 's');
    if (!marked.test(page)) throw new Error(`${file} has no marker for ${name}.`);
    page = page.replace(marked, (_, start, end) => `${start}\n\n${content}\n\n${end}`);
  }
  await writeFormatted(`../../${file}`, page);
}

/** Rewrites the marked parts of the two pages and the README from the committed results. */
export async function render(): Promise<void> {
  const results = readResults();
  const tables = (areForUsers: boolean): Record<string, string> =>
    Object.fromEntries(
      Object.entries(SECTIONS)
        .filter(([name]) => FOR_USERS.includes(name) === areForUsers)
        .map(([name, rows]) => [name, table(rows, results)]),
    );
  await fillIn('docs/internals/benchmark.md', {
    ...tables(false),
    environment: `${environments(results)} The servers' files are on ${ownDisk(results)}.`,
  });
  await fillIn('docs/performance.md', {
    ...tables(true),
    chart: chart(results),
  });
  await fillIn('README.md', { headlines: headlines(results) });
}
