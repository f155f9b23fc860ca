import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { inspect } from 'node:util';
import { Command, InvalidArgumentError, Option } from 'commander';
import { cleanUp } from '../support/index.js';
import type { Evidence } from './ledger/evidence.js';
import { groupBy } from './ledger/history.js';
import { runChaos, verify } from './run.js';
import { type ConditionName, CONDITIONS } from './stage/conditions.js';

function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1.');
  return Number(text);
}

const { keep, ...options } = new Command('npm run chaos --')
  .option('--seed <number>', 'decides the faults and the calls', count, 1)
  .option('--jobs <number>', 'how many jobs to commit', count, 1_000_000)
  .option('--producers <number>', 'producer processes', count, 2)
  .option('--workers <number>', 'worker processes', count, 3)
  .addOption(
    new Option('--conditions <name...>', 'how the database differs from a bare one').choices(
      Object.keys(CONDITIONS),
    ),
  )
  .option('--queues <name...>', 'only these workloads')
  .option('--keep <folder>', 'a new folder in which to keep the ledger')
  .parse()
  .opts<{
    seed: number;
    jobs: number;
    producers: number;
    workers: number;
    conditions?: ConditionName[];
    queues?: string[];
    keep?: string;
  }>();

const folder = keep && resolve(keep);
if (folder) mkdirSync(folder);
const seconds = (): string => `${Math.round(process.uptime())} s`;

function report(phase: string, evidence: Evidence): void {
  const findings = verify(evidence);
  if (folder) writeFileSync(join(folder, `${phase}.json`), JSON.stringify(findings, null, 2));

  console.log();
  for (const [name, { cases, violations, examples }] of Object.entries(findings)) {
    const verdict = violations > 0 ? `${violations} FAILED` : cases > 0 ? 'ok' : 'no case';
    console.log(`${verdict.padStart(10)}  ${name} (${cases} cases)`);
    if (violations === 0) continue;
    console.log(inspect(examples, { depth: 5, breakLength: 160, maxArrayLength: 10 }));
    process.exitCode = 1;
  }
  const faults = evidence.entries.filter((entry) => entry.type === 'fault');
  const kinds = groupBy(faults, (fault) => fault.kind).map((of) => `${of.length} ${of[0]!.kind}`);
  const handOvers = evidence.entries.filter(
    (entry) => entry.type === 'note' && entry.topic === 'hand-over',
  );
  console.log(
    `\nSeed ${options.seed}, ${phase} phase: ${evidence.jobs.length} jobs, ${handOvers.length} of them handed over, through ${kinds.join(', ')}.`,
  );
}

try {
  const { lossy, lossless } = await runChaos({
    ...options,
    folder,
    onFault: (kind, victim, committed) =>
      console.log(
        `${seconds().padStart(6)} ${String(committed).padStart(8)} jobs  ${kind} (${victim})`,
      ),
  });
  if (lossy) report('lossy', lossy);
  if (lossless) report('lossless', lossless);
  console.log(`The run took ${seconds()}.`);
} finally {
  await cleanUp();
}
