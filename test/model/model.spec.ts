import { times, until } from '../support/index.js';
import { REGRESSIONS } from './regressions.js';
import { startRig } from './rig.js';
import { replay, sequenceOf, shrink } from './search.js';
import { searchSharedState } from './shared-state.js';

const rig = await startRig();
afterAll(() => rig.reset());

async function expectToPass(operations) {
  const failure = await replay(rig, operations);
  if (failure) throw new Error((await shrink(rig, failure, 20)).report);
}

test.each(times(8, (index) => index + 1))('the queue agrees with the model for seed %i', (seed) =>
  expectToPass(sequenceOf(seed)),
);

test.each(Object.entries(REGRESSIONS))('%s', (_, operations) => expectToPass(operations));

test('it meets jobs that are handed over, heard or not', async () => {
  const enqueue = (name) => ({ do: 'enqueue', jobs: [{ name }] });
  const { heard, unheard } = rig.handOvers;
  await until(async () => {
    await expectToPass([enqueue('a'), { do: 'deafen' }, enqueue('b')]);
    return rig.handOvers.heard > heard && rig.handOvers.unheard > unheard;
  });
});

test('shared values, the throttler and locks agree with their model', () =>
  searchSharedState(rig, 1, 4));

/** Runs `work` while one of the schema's functions has another body. */
async function withBody(name, body, work) {
  const definitionOf = `select pg_get_functiondef('pgqueue.${name}'::regproc) as definition`;
  const [{ definition }] = await rig.db.query(definitionOf);
  await rig.db.query(definition.replace(/\$function\$[^]*\$function\$/, () => `$$ ${body} $$`));
  try {
    return await work();
  } finally {
    await rig.db.query(definition);
  }
}

// Each search starts at a seed that is known to find its fault, which only saves time.
test.each([
  ['a flow that never goes on', 'unblock_jobs', 'begin end', /is blocked, not/, 24],
  ['children that outlive a cancel', 'cancel_or_hint', 'begin end', /not cancelled/, 17],
  ['a key that stays taken', 'expire_holds', 'begin end', /held_key_expires/, 3],
  ['a limit that never hears of an end', 'note_stopped', 'begin end', /running_count_fits/, 23],
  [
    'a job beside the one it replaces',
    'follow_predecessors',
    'begin return p_ids; end',
    /not blocked|out of turn/,
    4,
  ],
])(
  'it finds a planted fault: %s',
  async (_, name, body, kind, firstSeed) => {
    const failure = await withBody(name, body, async () => {
      for (let seed = firstSeed; seed < firstSeed + 100; seed++) {
        const found = await replay(rig, sequenceOf(seed), { isHasty: true });
        if (found && kind.test(found.kind)) return found;
      }
    });
    expect(failure?.kind).toMatch(kind);
    await expectToPass(failure.operations);
  },
  300_000,
);
