import { Command, InvalidArgumentError } from 'commander';
import { now } from './measure.js';
import { render } from './report/render.js';
import {
  describeEnvironment,
  isSameEnvironment,
  readResults,
  saveResult,
  type Results,
} from './report/results.js';
import { formatNumber, judge, medianOf } from './report/verdict.js';
import { ROWS, SECTIONS } from './rows/index.js';
import type { Row } from './rows/row.js';
import { runRow, secondsSince, type RunOptions } from './run-row.js';
import { measureFlushMs, type Disk } from './trial/disk.js';
import { Server } from './trial/server.js';

function positive(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('It must be a positive number.');
  return Number(text);
}

const rowList = Object.entries(SECTIONS).flatMap(([section, rows]) => [
  `\n${section}`,
  ...rows.flatMap(({ name, lines, runs }) => [
    `  ${name.padEnd(20)}${lines[0]!.work}`,
    `  ${''.padEnd(20)}sides: ${Object.keys(runs).join(', ')}`,
  ]),
]);

const command: Command = new Command('npm run bench --')
  .description('Measures the rows, saves them in test/bench/results.json and renders the docs.')
  .argument('[rows...]', 'rows or sections; all by default')
  .option('--sides <a,b>', 'only these sides; not saved', (text) => text.split(','))
  .option('--rounds <n>', 'rounds for each row, whether or not they agree', positive)
  .option('--all-peers', 'also runs the peers that are far behind in the saved results')
  .option('--scale <share>', 'multiplies counts and times; not saved', positive, 1)
  .option('--profile', 'writes CPU profiles of our side to test/bench/profiles; not saved')
  .option('--no-build', 'uses the package as it was last built')
  .option('--render', 'only renders the docs from the saved results')
  .addHelpText('after', rowList.join('\n'))
  .parse();
const options = command.opts<RunOptions & { render?: boolean; allPeers?: boolean }>();

function chosenRows(): Row[] {
  const named = command.args.flatMap(
    (name) =>
      SECTIONS[name] ??
      ROWS.find((row) => row.name === name) ??
      command.error(`There is no row "${name}". --help lists them.`),
  );
  const rows = named.length > 0 ? named : ROWS;
  const unknown = options.sides?.find((side) => !rows.some((row) => side in row.runs));
  if (unknown) command.error(`None of these rows has a side "${unknown}". --help lists them.`);
  return rows.filter((row) => options.sides?.some((side) => side in row.runs) ?? true);
}

function printVerdicts({ name, lines }: Row, results: Results, saved: Results): void {
  for (const line of lines) {
    const { ours, base, ratio, target, outcome } = judge(line, name, results);
    if (!ours) continue;
    const before = medianOf(saved[name], line.side ?? 'ours', line.figure);
    const cells = [
      before === undefined ? ours : `${ours} (saved: ${formatNumber(before)})`,
      ratio && `${ratio} of ${base}`,
      outcome && `${outcome} (${target})`,
    ];
    console.log(`  ${line.work}: ${cells.filter(Boolean).join('; ')}`);
  }
}

async function measure(rows: Row[]): Promise<void> {
  const complete = options.scale === 1 && !options.sides && !options.profile;
  // At full scale, saved figures stand in for the rows that this run leaves out.
  const saved = options.scale === 1 ? readResults() : {};
  const results = { ...saved };
  const failed: string[] = [];
  const startedAt = now();
  const flushMs = Number((await measureFlushMs()).toPrecision(2));
  const servers: Partial<Record<Disk, Server>> = {};

  for (const row of rows) {
    const rowStartedAt = now();
    console.log(row.name);
    try {
      const { disk = 'own' } = row;
      const server = (servers[disk] ??= await Server.start(disk));
      const environment = complete ? await describeEnvironment(server) : undefined;
      const isComparable =
        environment && !options.allPeers && isSameEnvironment(saved[row.name], environment);
      const { sides } = await runRow(
        server,
        row,
        options,
        isComparable ? saved[row.name] : undefined,
      );
      results[row.name] = { sides: complete ? sides : { ...saved[row.name]?.sides, ...sides } };
      printVerdicts(row, results, saved);
      if (complete) {
        const date = new Date().toISOString().slice(0, 10);
        await saveResult(row.name, { date, environment, flushMs, sides });
        await render();
      }
    } catch (error) {
      // The other rows are still worth their time.
      console.error(error);
      failed.push(row.name);
    }
    console.log(`  ${row.name} took ${secondsSince(rowStartedAt)}\n`);
  }
  for (const { cluster } of Object.values(servers)) await cluster.destroy();
  console.log(`All took ${secondsSince(startedAt)}.`);
  if (failed.length > 0) command.error(`These rows failed: ${failed.join(', ')}`);
}

await (options.render ? render() : measure(chosenRows()));
