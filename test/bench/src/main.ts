import { Command, InvalidArgumentError } from 'commander';
import { now } from './measure.js';
import { render } from './report/render.js';
import { describeEnvironment, readResults, saveResults, type Results } from './report/results.js';
import { judge } from './report/verdict.js';
import { turnsOf } from './rounds.js';
import { ROWS, SECTIONS } from './rows/index.js';
import type { Row } from './rows/row.js';
import { runRound, secondsSince, type RunOptions } from './run-round.js';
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
  .description('Measures the rows. Only a whole run writes test/bench/results.json and the docs.')
  .argument('[rows...]', 'rows or sections; only prints')
  .option('--sides <a,b>', 'only these sides; only prints', (text) => text.split(','))
  .option('--rounds <n>', 'rounds for each row; only prints', positive)
  .option('--scale <share>', 'multiplies counts and times; only prints', positive, 1)
  .option('--profile', 'writes CPU profiles of our side to test/bench/profiles; only prints')
  .option('--all-peers', 'also runs the peers that are always far behind the best')
  .option('--minutes <n>', 'after this long, no row begins a further round', positive, 36)
  .option('--no-build', 'uses the package as it was last built')
  .option('--render', 'only renders the docs from the last whole run')
  .addHelpText('after', rowList.join('\n'))
  .parse();
const options = command.opts<RunOptions & { render?: boolean; rounds?: number; minutes: number }>();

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

function printVerdicts({ name, lines }: Row, results: Results): void {
  const { seconds, failures } = results[name]!;
  console.log(`${name} (${seconds} s)`);
  for (const line of lines) {
    const { ours, base, ratio, target, outcome } = judge(line, name, results);
    const cells = [ours, ratio && `${ratio} of ${base}`, outcome && `${outcome} (${target})`];
    if (ours) console.log(`  ${line.work}: ${cells.filter(Boolean).join('; ')}`);
  }
  for (const failure of failures) console.log(`  FAILED: ${failure}`);
}

async function measure(rows: Row[]): Promise<void> {
  const { sides, rounds, scale, profile, minutes } = options;
  const isWhole = command.args.length === 0 && !sides && !rounds && scale === 1 && !profile;
  const startedAt = now();
  const flushMs = await measureFlushMs();
  const servers: Partial<Record<Disk, Promise<Server>>> = {};
  const serverOf = (disk: Disk = 'own'): Promise<Server> => (servers[disk] ??= Server.start(disk));
  const environment = isWhole ? await describeEnvironment(await serverOf(), flushMs) : undefined;

  const results: Results = {};
  for (const [row, round] of turnsOf(rows, rounds)) {
    if (round > 1 && now() - startedAt > minutes * 60_000) break;
    console.log(`${row.name}, round ${round}, after ${secondsSince(startedAt)} s`);
    const result = (results[row.name] ??= { sides: {}, failures: [], seconds: 0 });
    await runRound(serverOf(row.disk), row, options, result);
  }

  console.log();
  for (const row of rows) printVerdicts(row, results);
  console.log(`\nAll took ${secondsSince(startedAt)} s.`);
  if (environment) {
    await saveResults({ environment, rows: results });
    await render(readResults());
  }
  await Promise.allSettled(Object.values(servers).map(async (up) => (await up).cluster.destroy()));
  const failed = Object.keys(results).filter((name) => results[name]!.failures.length > 0);
  if (failed.length > 0) command.error(`These rows had failures: ${failed.join(', ')}`);
}

await (options.render ? render(readResults()) : measure(chosenRows()));
