import { readFileSync } from 'node:fs';
import { ROWS, SECTIONS } from '../rows/index.js';
import type { Line, Row } from '../rows/row.js';
import { slowName } from '../rows/slow-disk.js';
import { libraryOf, REDIS, type Library } from '../sides/catalog.js';
import { ADDED_FLUSH_MS } from '../trial/disk.js';
import { HEADLINES } from './headlines.js';
import { writeFormatted, type Results, type WholeRun } from './results.js';
import { formatNumber, judge, medianOf, rank } from './verdict.js';

/** The sections that help a user choose. The others are on the contributors' page. */
const FOR_USERS = ['throughput', 'writes', 'slow-disk'];

const PEER_NAMES: Partial<Record<Library, string>> = {
  graphile: 'graphile-worker',
  'pg-boss': 'pg-boss',
  'bullmq-pg': 'BullMQ',
};

const BATCHED_NOTE =
  '† This ratio comes from batching that the peer does not do: our concurrent calls share statements and commits.';

const marked = (ratio: string, { batched }: Line): string =>
  ratio && batched ? `${ratio} †` : ratio;

function markdownTable(headings: string[], body: (string | number)[][]): string {
  return [headings, headings.map(() => '---'), ...body]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

function withBatchedNote(tables: string): string {
  return tables.includes('†') ? `${tables}\n\n${BATCHED_NOTE}` : tables;
}

function table(rows: Row[], results: Results): string {
  const body = rows.flatMap(({ name, lines }) =>
    lines.map((line, index) => {
      const { ours, base, ratio } = judge(line, name, results);
      const rounds = results[name]?.sides[line.side ?? 'ours']?.[line.figure]?.length ?? '';
      const label = index === 0 ? `\`${name}\`` : '';
      return [label, line.work, ours || 'not measured', base, marked(ratio, line), rounds];
    }),
  );
  const failures = rows.flatMap(({ name }) =>
    (results[name]?.failures ?? []).map((failure) => `A run of \`${name}\` failed: \`${failure}\``),
  );
  const headings = ['Row', 'Work', 'Ours', 'Against', 'Ratio', 'Rounds'];
  return [withBatchedNote(markdownTable(headings, body)), ...failures].join('\n\n');
}

/** The README's table for one disk, on which `nameOf` gives a row's name. */
function headlineTable(results: Results, nameOf: (row: string) => string): string {
  const body = Object.entries(HEADLINES).flatMap(([row, work]) => {
    const [name, result] = [nameOf(row), results[nameOf(row)]];
    if (!result) return [];
    const line = ROWS.find((each) => each.name === name)!.lines[0]!;
    const figureOf = (side: string): string => {
      const value = medianOf(result, side, line.figure);
      return value === undefined ? '' : formatNumber(value);
    };
    const { ours, ratio } = judge(line, name, results);
    const [best] = rank(result, line.against!, line.figure);
    const peer = best ? `${figureOf(best)} (${PEER_NAMES[libraryOf(best)]})` : '';
    return [[work, ours, peer, marked(ratio, line), figureOf(REDIS)]];
  });
  const headings = ['Work', 'This package', 'Best peer on Postgres', 'Ratio', 'BullMQ on Redis'];
  return markdownTable(headings, body);
}

async function fillIn(file: string, parts: Record<string, string>): Promise<void> {
  let page = readFileSync(`../../${file}`, 'utf8');
  for (const [name, content] of Object.entries(parts)) {
    const part = new RegExp(`(<!-- bench:${name} -->).*?(<!-- /bench -->)`, 's');
    if (!part.test(page)) throw new Error(`${file} has no marker for ${name}.`);
    page = page.replace(part, (_, start, end) => `${start}\n\n${content}\n\n${end}`);
  }
  await writeFormatted(`../../${file}`, page);
}

/** Rewrites the marked parts of the two pages and the README. */
export async function render({ environment, rows: results }: WholeRun): Promise<void> {
  const tables = (areForUsers: boolean): Record<string, string> =>
    Object.fromEntries(
      Object.entries(SECTIONS)
        .filter(([name]) => FOR_USERS.includes(name) === areForUsers)
        .map(([name, rows]) => [name, table(rows, results)]),
    );
  await fillIn('docs/internals/benchmark.md', tables(false));
  await fillIn('docs/performance.md', { ...tables(true), environment });
  const headlines = [
    'On a local disk:',
    headlineTable(results, (row) => row),
    `With ${ADDED_FLUSH_MS} ms added to each flush, as on a cloud volume. Redis waits for no flush:`,
    headlineTable(results, slowName),
  ];
  await fillIn('README.md', { headlines: withBatchedNote(headlines.join('\n\n')) });
}
