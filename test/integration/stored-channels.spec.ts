import { jest } from '@jest/globals';
import { Controller, Headers, Inject, Module, Param, Sse } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import {
  defineChannel,
  type Job,
  Notifier,
  OnNotify,
  PgQueueModule,
  type ServerSentEvent,
  serverSentEvents,
} from 'nestjs-pg-queue';
import { filter } from 'rxjs';
import { z } from 'zod';
import {
  createDatabase,
  disposable,
  eventually,
  gate,
  session,
  times,
  until,
} from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { follow, startPod } from './stored-channels-harness.js';

const db = await createDatabase();
// With the poll out of reach, whatever arrives was signalled.
const [a, b] = [
  await startPod(db, { pollInterval: '1h' }),
  await startPod(db, { pollInterval: '1h' }),
];
let channels = 0;
const fresh = () => defineChannel(`channel_${++channels}`, { keepFor: '1h' });
const range = (count: number, from = 0) => times(count, (n) => from + n);
const expire = (name: string, where = 'true') =>
  db.query(
    `update pgqueue.channel_segment set expires_at = now() where channel = $1 and ${where}`,
    [name],
  );

async function begin(isolation?: 'SERIALIZABLE') {
  const runner = a.dataSource.createQueryRunner();
  await runner.startTransaction(isolation);
  return {
    manager: runner.manager,
    commit: () => runner.commitTransaction().finally(() => runner.release()),
  };
}

test('a reader resumes after any id on another pod, and then goes on live', async () => {
  const channel = fresh();
  const live = await follow(a.notifier, channel);
  await Promise.all(range(2500).map((n) => a.notifier.notify(channel, n)));
  expect(await live.first(2500)).toEqual(range(2500));
  expect(live.ids).toEqual([...new Set(live.ids)].sort());

  const starts = [0, 998, 999, 1000, 2499];
  const resumed = await Promise.all(starts.map((n) => follow(b.notifier, channel, live.ids[n])));
  const [whole, late] = [
    await follow(b.notifier, channel, 'start'),
    await follow(b.notifier, channel),
  ];
  await a.notifier.notify(channel, 2500);

  for (const [index, n] of starts.entries()) {
    expect(await resumed[index].first(2500 - n)).toEqual(range(2500 - n, n + 1));
  }
  expect(await whole.first(2501)).toEqual(range(2501));
  expect(whole.ids.slice(0, 2500)).toEqual(live.ids.slice(0, 2500));
  expect(await late.first(1)).toEqual([2500]);
});

test('an open transaction holds up nobody, and its messages come at its commit or never', async () => {
  const channel = fresh();
  const reader = await follow(b.notifier, channel);
  const [slow, quick] = [await begin('SERIALIZABLE'), await begin('SERIALIZABLE')];
  await a.notifier.notify(channel, 'slow', { manager: slow.manager });
  await a.notifier.notify(channel, 'quick', { manager: quick.manager });
  await a.notifier.notify(channel, 'alone');
  await a.dataSource
    .transaction((manager) =>
      a.notifier.notify(channel, 'undone', { manager }).then(() => Promise.reject(new Error())),
    )
    .catch(() => undefined);
  await quick.commit();
  expect(await reader.first(2)).toEqual(['alone', 'quick']);
  await slow.commit();
  expect(await reader.first(3)).toEqual(['alone', 'quick', 'slow']);
  expect(await (await follow(a.notifier, channel, reader.ids[1])).first(1)).toEqual(['slow']);
});

test('messages follow the commits even if their writers die before giving them ids', async () => {
  const channel = fresh();
  const hold = (n: string, count = 1) =>
    session(
      db.directUrl,
      `begin; select pgqueue.hold_message('${channel.name}', '', 60000, ${n}::text) from generate_series(1, ${count}) n`,
    );
  const [first, second] = [await hold('0'), await hold('n', 2500)];
  await second.client.query('commit');
  await first.client.query('commit');
  await a.notifier.notify(channel, 'last');
  const reader = await follow(b.notifier, channel, 'start');
  expect(await reader.first(2502)).toEqual([...range(2500, 1), 0, 'last']);
});

// One statement for all of them would fail for ever at Postgres's limit of 1 GB.
test('large messages of a transaction get their ids a part at a time', async () => {
  const channel = fresh();
  await db.query(
    `select pgqueue.hold_message($1, '', 60000, format('[%s,"%s"]', n, repeat('x', 1000000)))
    from generate_series(0, 11) n`,
    [channel.name],
  );
  expect(
    await db.query(`select pgqueue.append_messages($1, '{}', '{}', '{}', '') as is_cut`, [
      channel.name,
    ]),
  ).toEqual([{ is_cut: true }]);
  await a.notifier.notify(channel, [12]);
  const seen = await (await follow(b.notifier, channel, 'start')).first(13);
  expect(seen.map((payload) => (payload as unknown[])[0])).toEqual(range(13));
});

test('a message that the codec refuses fails alone', async () => {
  const channel = fresh();
  const encode = (text: string) => {
    if (text === '"bad"') throw new Error('Refused.');
    return text;
  };
  const { notifier, close } = await startPod(db, { codec: { encode, decode: (text) => text } });
  const calls = await Promise.allSettled([
    ...['a', 'bad', 'b'].map((payload) => notifier.notify(channel, payload)),
    notifier.lastId(channel),
  ]);
  expect(calls.map((call) => call.status === 'rejected' && call.reason.code)).toEqual([
    false,
    'ENCODE_FAILED',
    false,
    false,
  ]);
  expect(await (await follow(notifier, channel, 'start')).first(2)).toEqual(['a', 'b']);
  await close();
});

test('all readers see one order while many write and others join', async () => {
  const channel = fresh();
  const readers = [follow(a.notifier, channel, 'start')];
  await Promise.all(
    range(6).map(async (writer) => {
      const { notifier, dataSource } = writer % 2 ? a : b;
      for (const n of range(40, writer * 40)) {
        if (n % 3) await notifier.notify(channel, n);
        else await dataSource.transaction((manager) => notifier.notify(channel, n, { manager }));
        if (n % 25 === 0) readers.push(follow(notifier, channel, 'start'));
      }
    }),
  );
  const orders = await Promise.all(readers.map(async (reader) => (await reader).first(240)));
  for (const order of orders) expect(order).toEqual(orders[0]);
  for (const writer of range(6)) {
    expect(orders[0].filter((n) => Math.floor(Number(n) / 40) === writer)).toEqual(
      range(40, writer * 40),
    );
  }
});

test('keys are stored apart', async () => {
  const channel = fresh();
  const [one, plain] = [
    await follow(b.notifier, channel.for(1)),
    await follow(b.notifier, channel),
  ];
  await Promise.all(range(9).map((n) => a.notifier.notify(channel.for(n % 3), n)));
  await a.notifier.notify(channel, 'plain');
  expect(await plain.first(1)).toEqual(['plain']);
  expect(one.seen).toEqual([1, 4, 7]);
  expect(await (await follow(a.notifier, channel.for(1), one.ids[0])).first(2)).toEqual([4, 7]);
});

test('a slow handler misses nothing, and delays no other', async () => {
  const channel = fresh();
  const opened = gate();
  const seen: unknown[] = [];
  await b.notifier.subscribe(
    channel,
    (event) => opened.then(() => seen.push(event.type === 'gap' || event.payload[0])),
    { bufferSize: 1 },
  );
  const quick = await follow(b.notifier, channel);
  await Promise.all(range(3000).map((n) => a.notifier.notify(channel, [n, 'x'.repeat(1000)])));
  await quick.first(3000);
  opened.open();
  await eventually(() => expect(seen).toEqual(range(3000)));
});

test('one gap stands for what has expired, before and after pruning', async () => {
  const channel = fresh();
  const live = await follow(a.notifier, channel.for('k'));
  for (const n of range(4)) await a.notifier.notify(channel.for('k'), n);
  await a.notifier.notify(channel.for('done'), 'over');
  await live.first(4);
  const after = async (id: string, count: number, key = 'k') =>
    (await follow(b.notifier, channel.for(key), id)).first(count);
  const check = async () => {
    expect(await after('start', 2)).toEqual(['gap:expired', 3]);
    expect(await after(live.ids[1], 2)).toEqual(['gap:expired', 3]);
    expect(await after(live.ids[2], 1)).toEqual([3]);
    expect(await after('start', 1, 'done')).toEqual(['gap:expired']);
  };
  const stored = () =>
    db.query(
      'select key, payloads from pgqueue.channel_segment where channel = $1 order by last_id',
      [channel.name],
    );

  await expire(channel.name, `payloads <> '3'`);
  await check();
  await eventually(async () =>
    expect(await stored()).toEqual([
      { key: 'k', payloads: '3' },
      { key: 'done', payloads: null },
    ]),
  );
  await check();

  // In the end a channel keeps one empty row, and a quiet subscriber has missed nothing.
  await until(async () => (await expire(channel.name), (await stored()).length === 1));
  await a.notifier.notify(channel.for('k'), 4);
  expect(await live.first(5)).toEqual(range(5));
});

test('after an id from the future come a gap and all that is sent from then on', async () => {
  const channel = fresh();
  await b.notifier.notify(channel, 'past');
  const after = '9'.padEnd(19, '0');
  const listened: unknown[] = [];
  const readers = await Promise.all(range(10).map(() => follow(b.notifier, channel, after)));
  b.notifier
    .listen(channel, { after })
    .subscribe((event) => listened.push(event.type === 'gap' ? 'gap:lost' : event.payload));
  await a.notifier.notify(channel, 'next');
  for (const { first } of readers) expect(await first(2)).toEqual(['gap:lost', 'next']);
  await eventually(() => expect(listened).toEqual(['gap:lost', 'next']));
});

test('a message whose sender missed its commit expires, though nobody reads or writes', async () => {
  const { name } = fresh();
  await db.query(`select pgqueue.hold_message($1, '', 1, '"secret"')`, [name]);
  await db.query(`update pgqueue.pending_message set held_at = now() - interval '1 minute'`);
  const stored = `select payloads from pgqueue.channel_segment where channel = $1
    union all select payload from pgqueue.pending_message where channel = $1`;
  await eventually(async () => {
    await db.query(`select pgqueue.prune('messages', null, now())`);
    expect(await db.query(stored, [name])).toEqual([{ payloads: null }]);
  });
});

describe('serverSentEvents', () => {
  function open(source) {
    const sent: ServerSentEvent[] = [];
    const subscription = source
      .pipe(filter(Boolean), serverSentEvents())
      .subscribe((event) => sent.push(event));
    const withData = () => sent.filter(({ data }) => data !== undefined);
    return { sent, withData, drop: () => subscription.unsubscribe() };
  }

  test('a browser that drops before its first message gets the next one, or a gap', async () => {
    const channel = fresh();
    await a.notifier.notify(channel, 'past');
    const first = open(a.notifier.listen(channel));
    await until(() => first.sent.length === 2);
    first.drop();
    expect(first.withData()).toEqual([]);
    await b.notifier.notify(channel, 'while away');
    const [early, late] = first.sent.map(({ id }) =>
      open(b.notifier.listen(channel, { after: id })),
    );
    await eventually(() => {
      expect(early.withData()).toMatchObject([{ type: 'gap' }]);
      expect(late.withData()).toMatchObject([{ data: '"while away"' }]);
    });
  });

  test('an idle stream has heartbeats, which keep its id', async () => {
    const channel = fresh();
    await a.notifier.notify(channel, 'one');
    const timers = jest.spyOn(globalThis, 'setInterval');
    const { sent, drop } = open(a.notifier.listen(channel, { after: 'start' }));
    const [beat, everyMs] = timers.mock.calls[0];
    timers.mockRestore();
    await until(() => sent.length === 1);
    beat();
    drop();
    expect(everyMs).toBe(15_000);
    expect(sent[1]).toEqual({ id: sent[0].id, comment: '' });
  });

  test('a channel that keeps nothing begins with a gap, once it is listening', async () => {
    const { sent } = open(a.notifier.listen('unstored'));
    await until(() => sent.length === 1);
    await b.notifier.notify('unstored', 'x');
    await eventually(() => expect(sent).toMatchObject([{ type: 'gap' }, { data: '"x"' }]));
  });
});

test('lastId gives the place from which to follow', async () => {
  const channel = fresh();
  const empty = await a.notifier.lastId(channel);
  await a.dataSource.transaction((manager) => a.notifier.notify(channel, 1, { manager }));
  const one = await b.notifier.lastId(channel);
  await a.notifier.notify(channel, 2);
  expect(await (await follow(b.notifier, channel, empty)).first(2)).toEqual([1, 2]);
  expect(await (await follow(b.notifier, channel, one)).first(1)).toEqual([2]);
});

test('a message that fails the schema is a gap with its id', async () => {
  const channel = fresh();
  await a.notifier.notify(channel, 'text');
  const strict = defineChannel(channel.name, { keepFor: '1h', schema: z.number() });
  const reader = await follow(b.notifier, strict, 'start');
  expect(await reader.first(1)).toEqual(['gap:invalid']);
  expect(reader.ids).toEqual([await a.notifier.lastId(channel)]);
});

test('with no listener, @OnNotify gets what another pod sends, and what a dead one committed', async () => {
  const channel = fresh();
  const seen: unknown[] = [];
  class Feed {
    @OnNotify(channel, { after: 'start' })
    on(event) {
      seen.push(event.payload);
    }
  }
  await a.notifier.notify(channel, 1);
  const pod = await startPod(db, { listener: false, providers: [Feed] });
  await a.notifier.notify(channel, 2);
  await db.query(`select pgqueue.hold_message($1, '', 60000, '3')`, [channel.name]);
  await eventually(() => expect(seen).toEqual([1, 2, 3]));
  await pod.close();
});

test("a browser that reloads gets the rest of a job's output", async () => {
  const Output = fresh();
  const reloaded = gate();
  const write = async (job: Job) => {
    await b.notifier.notify(Output.for(job.id), 'one\ntwo');
    await reloaded;
    await b.notifier.notify(Output.for(job.id), { done: true });
  };
  @Controller()
  class Reports {
    @Sse(':id')
    output(@Param('id') id: string, @Headers('last-event-id') after = 'start') {
      return a.notifier.listen(Output.for(id), { after }).pipe(serverSentEvents());
    }
  }
  @Module({ controllers: [Reports] })
  class Web {}
  const web = await NestFactory.create(Web, { logger: false, forceCloseConnections: true });
  disposable(() => web.close());
  await web.listen(0, '127.0.0.1');
  const worker = await startPod(db, { providers: [handler('report', write)] });
  const { id } = await a.queue.enqueue('report', null);

  async function firstEvent(headers = {}) {
    const response = await fetch(`${await web.getUrl()}/${id}`, { headers });
    let text = '';
    for await (const chunk of response.body!) {
      const found = /id: (\d+)\ndata: (.*)\n\n/.exec((text += Buffer.from(chunk).toString()));
      if (found) return { id: found[1], data: JSON.parse(found[2]) };
    }
  }
  const first = await firstEvent();
  reloaded.open();
  expect(first!.data).toBe('one\ntwo');
  expect((await firstEvent({ 'last-event-id': first!.id }))!.data).toEqual({ done: true });
  const bad = await fetch(`${await web.getUrl()}/${id}`, { headers: { 'last-event-id': 'x' } });
  expect(await bad.json()).toEqual({
    statusCode: 400,
    message: expect.stringContaining("after must be 'start' or the id of an event"),
  });
  await worker.close();
});

test('an open stream of server-sent events ends when the app closes', async () => {
  const channel = fresh();
  @Controller()
  class Changes {
    constructor(@Inject(Notifier) private readonly notifier: Notifier) {}
    @Sse()
    follow() {
      return this.notifier.listen(channel, { after: 'start' }).pipe(serverSentEvents());
    }
  }
  @Module({
    imports: [
      TypeOrmModule.forRoot({ type: 'postgres', url: db.directUrl }),
      PgQueueModule.forRoot(),
    ],
    controllers: [Changes],
  })
  class Web {}
  const web = await NestFactory.create(Web, { logger: false });
  await web.listen(0, '127.0.0.1');
  await a.notifier.notify(channel, 'first');
  const response = await fetch(await web.getUrl(), { headers: { connection: 'close' } });
  let text = '';
  let closing;
  for await (const chunk of response.body!) {
    text += Buffer.from(chunk).toString();
    if (text.includes('first')) closing ??= web.close();
  }
  await closing;
  expect(text).toContain('data: "first"');
});

test('bad input is refused by name', async () => {
  const notifier: Notifier = a.notifier;
  const channel = fresh();
  for (const after of ['', 'later', '1;', '9'.repeat(19), 7 as never]) {
    expect(() => notifier.listen(channel, { after })).toThrow(
      /after.* 'start' or the id of an event/,
    );
  }
  expect(() => notifier.listen('plain', { after: 'start' })).toThrow(/keepFor/);
  expect(() => notifier.cache(channel, () => 1)).toThrow(/without keepFor/);
  expect(() => defineChannel('never', { keepFor: 0 })).toThrow(/keepFor/);
  await expect(notifier.notify(channel, 'x'.repeat(1024 * 1024))).rejects.toMatchObject({
    code: 'PAYLOAD_TOO_LARGE',
  });
});

test('a call costs what its own messages cost, among many keys and under an old snapshot', async () => {
  const own = await createDatabase();
  await (await startPod(own)).close();
  const { client } = await session(own.directUrl, 'analyze');
  await session(own.directUrl, 'begin isolation level repeatable read; select 1');
  const append = (key: string) =>
    `pgqueue.append_messages('c', array[${key}], '{1}', '{60000}', '1')`;
  const calls = [
    append(`'old'`),
    append(`'new'`),
    `pgqueue.read_key('c', 'old', 0)`,
    `pgqueue.read_key('c', 'absent', 0)`,
    `pgqueue.read_channel('c', 9223372036854775807)`,
    `pgqueue.prune_segments(null, now())`,
  ];
  for (const call of calls) await client.query(`select ${call}`);
  await client.query(
    `select pgqueue.hold_message('c', n::text, 60000, '1') from generate_series(1, 20000) n`,
  );
  await client.query(`select ${append(`'other'`)} from generate_series(1, 11)`);
  await client.query(`select ${append(`'other'`)}`);
  // The first call after the backlog may still pass its entries, if another transaction was running.
  await eventually(
    async () => {
      for (const call of calls.toReversed()) {
        const { rows } = await client.query(
          `explain (analyze, buffers, format json) select ${call}`,
        );
        const { Plan } = rows[0]['QUERY PLAN'][0];
        const buffers = Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'];
        expect({ call, buffers: Math.max(buffers, 60) }).toEqual({ call, buffers: 60 });
      }
    },
    { interval: 500 },
  );
});

test("transactions' messages cost in step with their number, beside an old transaction that wrote", async () => {
  const own = await createDatabase();
  await (await startPod(own)).close();
  const { client } = await session(own.directUrl, 'set synchronous_commit = off');
  await session(own.directUrl, `begin; select pgqueue.hold_message('other', '', 60000, '1')`);
  async function buffersOf(channel: string, count: number) {
    let buffers = 0;
    for (let sent = 0; sent < count; sent++) {
      await client.query(`select pgqueue.hold_message($1, '', 60000, repeat('1', 500))`, [channel]);
      const { rows } = await client.query(`explain (analyze, buffers, format json)
        select pgqueue.append_messages('${channel}', '{}', '{}', '{}', '')`);
      const { Plan } = rows[0]['QUERY PLAN'][0];
      buffers += Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'];
    }
    return buffers;
  }
  await buffersOf('warm', 10);
  const [small, large] = [await buffersOf('small', 50), await buffersOf('large', 500)];
  expect(large).toBeLessThan(16 * small);
});
