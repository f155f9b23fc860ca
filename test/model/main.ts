import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import { cleanUp, disposable, startCluster } from '../support/index.js';
import type { Operation } from './operations.js';
import { startRig } from './rig.js';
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
  .option('--shrink <seconds>', 'how long to shrink each kind of fault', Number, 120)
  .option('--replay <json>', 'runs this one sequence')
  .parse()
  .opts<{ minutes: number; seed: number; shrink: number; replay?: string }>();

try {
  const url = process.env.DATABASE_URL;
  const rig = await startRig(url ? { url } : await startCluster());
  disposable(() => rig.reset());
  if (options.replay) {
    const failure = await replay(rig, JSON.parse(options.replay) as Operation[]);
    console.log(
      failure
        ? (options.shrink ? await shrink(rig, failure, options.shrink) : failure).report
        : 'It passes.',
    );
    process.exitCode = failure ? 1 : 0;
  } else {
    const tally = { sequences: 0, operations: 0, faults: 0 };
    const kinds = new Set<string>();
    let searchedMs = 0;
    let { seed } = options;
    for (; searchedMs < options.minutes * 60_000; seed++) {
      const startedAt = performance.now();
      const failure = await replay(rig, sequenceOf(seed), { tally });
      if (seed % 4 === 0) await searchSharedState(rig, seed, 1);
      searchedMs += performance.now() - startedAt;
      if (!failure) continue;
      tally.faults++;
      process.exitCode = 1;
      console.log(`\nSeed ${seed}: ${failure.kind}`);
      if (!kinds.has(failure.kind))
        console.log((await shrink(rig, failure, options.shrink)).report);
      kinds.add(failure.kind);
    }
    console.log(`\nSeeds ${options.seed} to ${seed - 1}:`, {
      minutes: options.minutes,
      ...tally,
      handOvers: rig.handOvers,
    });
  }
} finally {
  await cleanUp();
}
