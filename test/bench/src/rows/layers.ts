import { LAYERS, type LayerName } from '../sides/layers.js';
import { JOBS_PER_SECOND, onEach, RATE, type Row, type Run } from './row.js';
import { enqueuing } from './throughput.js';
import { timeWaits } from './waiting.js';
import { insertRows } from './writes.js';

function on(layer: LayerName, run: Run): Run {
  return (trial) => {
    trial.setup.layer = layer;
    return run(trial);
  };
}

const fromCommit = (layer: LayerName): Row => ({
  name: `commit-${layer}`,
  rounds: 2,
  runs: {
    ours: on(layer, async (trial) => {
      await trial.prepare();
      const worker = await trial.worker({ concurrency: 10, archive: true });
      return timeWaits(trial, [worker], trial.scaled(100, 20));
    }),
  },
  lines: [
    {
      work: `From a commit with ${layer} to the handler in another process, idle: median`,
      figure: 'median',
      unit: 'ms',
      ...(layer !== 'typeorm' && {
        against: ['ours'],
        inRow: 'commit-typeorm',
        atMost: 2,
        asDifference: true,
      }),
    },
  ],
});

export const layers: Row[] = [
  fromCommit('typeorm'),
  ...LAYERS.flatMap((layer): Row[] => [
    {
      name: `transaction-${layer}`,
      rounds: 2,
      runs: onEach(
        ['ours', 'pg-boss'],
        on(
          layer,
          enqueuing((producer, ms) => producer.layerRate(16, ms)),
        ),
      ),
      lines: [
        {
          work: `16 callers, each a transaction of ${layer} with one insert and one enqueue`,
          figure: RATE,
          unit: 'commits/s',
          against: ['pg-boss'],
          atLeast: 2,
        },
      ],
    },
    fromCommit(layer),
    {
      name: `complete-${layer}`,
      rounds: 2,
      runs: onEach(['ours', 'ours-no-queue'], on(layer, insertRows)),
      lines: [
        {
          work: `Jobs that each insert a row in \`completeWith\` with ${layer}, against the transaction alone`,
          ...JOBS_PER_SECOND,
          against: ['ours-no-queue'],
          atLeast: 0.8,
          ofRatioIn: 'complete-with',
        },
      ],
    },
  ]),
];
