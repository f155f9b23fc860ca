import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import { cleanUp, disposable, startCluster, times } from '../support/index.js';
import type { Operation } from './operations.js';
import { type Rig, startRig } from './rig.js';
import { replay, sequenceOf, shrink } from './search.js';
import { searchSharedState } from './shared-state.js';

const options = new Command('npm run model --')
  .option('--minutes <number>', 'how long to try sequences', Number, 1)
  .option(
    '--seed <number>',
    'that of the first sequence; the next has one more',
    Number,
    randomInt(1e9),
  )
  .option('--rigs <number>', 'how many sequences to run at once, as each mostly waits', Number, 4)
  .option('--shrink <seconds>', 'how long to shrink each kind of fault', Number, 120)
  .option('--replay <json>', 'runs this one sequence')
  .parse()
  .opts<{ minutes: number; seed: number; rigs: number; shrink: number; replay?: string }>();

async function newRig(server: { url: string }): Promise<Rig> {
  const rig = await startRig(server);
  disposable(() => rig.reset());
  return rig;
}

async function replayOne(rig: Rig, json: string): Promise<void> {
  let failure = await replay(rig, JSON.parse(json) as Operation[]);
  if (failure && options.shrink) failure = await shrink(rig, failure, options.shrink);
  console.log(failure?.report ?? 'It passes.');
  process.exitCode = failure ? 1 : 0;
}

async function search(rigs: Rig[]): Promise<void> {
  const tally = { sequences: 0, operations: 0, faults: 0 };
  const kinds = new Set<string>();
  let nextSeed = options.seed;
  const searchOn = async (rig: Rig): Promise<void> => {
    for (let searchedMs = 0; searchedMs < options.minutes * 60_000;) {
      const seed = nextSeed++;
      const startedAt = performance.now();
      let failure = await replay(rig, sequenceOf(seed), { tally });
      if (seed % 4 === 0) await searchSharedState(rig, seed, 1);
      searchedMs += performance.now() - startedAt;
      if (!failure) continue;
      tally.faults++;
      process.exitCode = 1;
      const isNew = !kinds.has(failure.kind);
      kinds.add(failure.kind);
      if (isNew && options.shrink) failure = await shrink(rig, failure, options.shrink);
      console.log(`\nSeed ${seed}: ${failure.kind}\n${failure.report}`);
    }
  };
  await Promise.all(rigs.map(searchOn));
  const { minutes, seed } = options;
  console.log(`\nSeeds ${seed} to ${nextSeed - 1}:`, { minutes, rigs: rigs.length, ...tally });
}

try {
  const url = process.env.DATABASE_URL;
  const server = url ? { url } : await startCluster();
  if (options.replay) await replayOne(await newRig(server), options.replay);
  else await search(await Promise.all(times(options.rigs, () => newRig(server))));
} finally {
  await cleanUp();
}
