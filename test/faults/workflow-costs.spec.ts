import { randomBytes } from 'node:crypto';
import { ClaimRig } from './claim-rig.js';

const rig = await ClaimRig.start();

// Only live rows count. How soon an index forgets deleted ones depends on the server's other transactions.
const ROWS = `
  select sum(
    case relkind when 'i' then pg_stat_get_xact_tuples_fetched(oid) else pg_stat_get_xact_tuples_returned(oid) end
  )::int
  from pg_class where relnamespace = 'pgqueue'::regnamespace`;

async function rowsReadBy(work) {
  await rig.client.query('begin');
  const before = await rig.value(ROWS);
  await work();
  const after = await rig.value(ROWS);
  await rig.client.query('commit');
  return after - before;
}

const append = (id, changes) =>
  rig.value(
    `select pgqueue.append_steps(process_id, array[id], array[ticket], $2, '{}', false) from pgqueue.job where id = $1`,
    [id, JSON.stringify(changes.map((change) => ({ job: 1, ...change })))],
  );
const send = (ids) =>
  rig.value('select pgqueue.send_messages($1, true)', [
    JSON.stringify(ids.map((id) => ({ id, name: 'go', payload: '1' }))),
  ]);
const receiving = (name) => ({ name, kind: 'receive', state: 'open', names: ['go'] });

/** Gives `run` the id of a job that has been claimed. */
async function inRun(run) {
  await rig.enqueue(1);
  const claimed = await rig.claim(1);
  const result = await run(claimed.ids[0]);
  await rig.complete(claimed);
  return result;
}

/** Has so many new jobs come to a receive and park. */
async function parked(count) {
  await rig.enqueue(count);
  const { ticket, ids } = await rig.claim(count);
  for (const id of ids) await append(id, [receiving('go')]);
  await rig.value(
    `select pgqueue.record_outcomes(process_id, $1, '{}', null, $2, $1, null, $3) from pgqueue.job where id = $4`,
    [[ticket], Object.fromEntries(ids.map((id) => [id, { parked: true }])), [count], ids[0]],
  );
  return ids;
}

describe('ten times the work reads about ten times the rows', () => {
  test('for receives in one run', async () => {
    const costOf = (count) =>
      inRun(async (id) => {
        let rows = 0;
        for (let n = 0; n < count; n++) {
          rows += await rowsReadBy(async () => {
            await append(id, [receiving(`go ${n}`)]);
            await send([id]);
            const asked = JSON.stringify([{ id, names: ['go'] }]);
            const [{ id: takes }] = await rig.value('select pgqueue.peek_messages($1)', [asked]);
            await append(id, [{ ...receiving(`go ${n}`), state: 'done', message: 'go', takes }]);
          });
        }
        return rows;
      });
    expect((await costOf(100)) / (await costOf(10))).toBeLessThan(12);
  });

  test('for one replay of 10 MB of results', async () => {
    const result = JSON.stringify(randomBytes(750).toString('base64'));
    const costOf = (count) =>
      inRun(async (id) => {
        const steps = Array.from({ length: count }, (_, n) => `step ${n}`);
        await append(
          id,
          steps.map((name) => ({ name, kind: 'step', state: 'done', result })),
        );
        const names = [];
        const rows = await rowsReadBy(async () => {
          for (let page; !page?.isAll; names.push(...page.entries.map(({ name }) => name)))
            page = await rig.value('select pgqueue.load_steps($1, $2)', [id, names.at(-1)]);
        });
        expect(names).toEqual(steps.sort());
        // A statement that many jobs share stops before a journal that is too large for it.
        const shared = await rig.value('select pgqueue.load_steps_of($1)', [[0, id, 0]]);
        expect(shared.map(({ entries }) => entries.length)).toEqual(
          count > 1000 ? [0] : [0, count, 0],
        );
        return rows;
      });
    expect((await costOf(10_000)) / (await costOf(1000))).toBeLessThan(12);
  });
});

describe('a workflow that a message wakes', () => {
  test('has that message come with its journal', async () => {
    const [id] = await parked(1);
    const load = () => rig.value('select pgqueue.load_steps($1, null)', [id]);
    expect((await load()).unread).toBeNull();
    await send([id]);
    expect((await load()).unread).toMatchObject({ names: ['go'], message: { json: '1' } });
    expect(await rig.value('select pgqueue.load_steps_of($1)', [[id]])).toEqual([await load()]);
    await rig.work(1, 1);
  });

  test('goes before 100 newer jobs, but not before one that came before it last ran', async () => {
    const [early] = await parked(1);
    const [late] = await parked(1);
    await rig.enqueue(100);
    const [{ id: first }] = await rig.db.query(
      `update pgqueue.job set run_at = (select started_at - interval '1 us' from pgqueue.job where id = $1)
       where id = $1 + 1 returning id`,
      [late],
    );
    await send([early, late]);
    expect((await rig.claim(2)).ids.sort()).toEqual([early, first].sort());
    expect((await rig.claim(1)).ids).toEqual([late]);
  });
});
