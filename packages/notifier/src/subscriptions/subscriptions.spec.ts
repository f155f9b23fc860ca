import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { BehaviorSubject } from 'rxjs';
import { Notifier } from '../index.js';

const CHANNELS = ['a', 'b', 'c'];

/** A server whose every step, applying a statement or answering it, the test chooses. */
class SteppedSource {
  status$ = new BehaviorSubject('connecting');
  onEvent;
  unavailableReason = undefined;
  listening = new Set();
  pending = undefined;
  misuse = [];

  get connected() {
    return this.status$.value === 'connected';
  }

  changeChannels(listen, unlisten) {
    if (this.pending || !this.connected) this.misuse.push('a statement out of turn');
    if (listen.some((name) => this.listening.has(name))) this.misuse.push('a second LISTEN');
    return new Promise((resolve, reject) => (this.pending = { listen, unlisten, resolve, reject }));
  }

  step() {
    const { pending } = this;
    if (pending?.applied) {
      this.pending = undefined;
      pending.resolve([]);
    } else if (pending) {
      pending.applied = true;
      for (const name of pending.unlisten) this.listening.delete(name);
      for (const name of pending.listen) this.listening.add(name);
    }
  }

  connect() {
    if (!this.connected) this.status$.next('connected');
  }

  /** The reply to an applied statement may already be on its way. */
  disconnect() {
    if (!this.connected) return;
    if (this.pending?.applied) this.step();
    this.pending?.reject(new Error('lost'));
    this.pending = undefined;
    this.listening.clear();
    this.status$.next('reconnecting');
  }
}

function createNotifier(connection) {
  const logger = { log() {}, warn() {}, error() {} };
  const pool = { query: async () => [] };
  return new Notifier({ connection, logger, pool, transactionOf: () => undefined });
}

const step = fc.record({
  action: fc.constantFrom(
    'join',
    'join',
    'leave',
    'send',
    'send',
    'step',
    'step',
    'step',
    'connect',
    'disconnect',
  ),
  pick: fc.nat(11),
  settle: fc.boolean(),
});

test('whatever the interleaving, a subscriber misses nothing without a gap', async () => {
  const property = fc.asyncProperty(
    fc.array(step, { maxLength: 80, size: 'max' }),
    async (steps) => {
      const source = new SteppedSource();
      const notifier = createNotifier(source);
      const members = [];
      const actions = {
        step: () => source.step(),
        connect: () => source.connect(),
        disconnect: () => source.disconnect(),
        leave: (pick) => members.splice(pick % members.length, 1)[0]?.subscription.unsubscribe(),
        join(pick) {
          const member = { channel: CHANNELS[pick % 3], gaps: [], messages: 0, ready: false };
          member.subscription = notifier.listen(member.channel).subscribe((event) => {
            if (event.type === 'gap') member.gaps.push(event.reason);
            else member.messages++;
          });
          void notifier.ready(member.channel).then(() => (member.ready = true));
          members.push(member);
        },
        send(pick) {
          const channel = CHANNELS[pick % 3];
          const trusting = members.filter(
            (member) =>
              member.channel === channel && member.ready && member.gaps.at(-1) !== 'disconnected',
          );
          const expected = trusting.map((member) => member.messages + 1);
          if (source.listening.has(channel))
            source.onEvent({ type: 'message', channel, payload: '' });
          expect(trusting.map((member) => member.messages)).toEqual(expected);
        },
      };
      for (const { action, pick, settle } of steps) {
        actions[action](pick);
        if (settle) await turn();
      }

      source.connect();
      for (await turn(); source.pending; await turn()) source.step();
      expect(source.listening).toEqual(new Set(members.map((member) => member.channel)));
      expect(source.misuse).toEqual([]);
      expect(notifier.state).toBe('listening');
      for (const { ready, gaps } of members) {
        expect(ready).toBe(true);
        expect(gaps.map((reason) => reason[0]).join('')).toMatch(/^r?(dr)*$/);
      }
    },
  );
  await fc.assert(property, { seed: 20270101, numRuns: 500 });
});

test('a buffer is bounded by size as well as by count', async () => {
  const source = new SteppedSource();
  const notifier = createNotifier(source);
  notifier.subscribe('a', () => new Promise(() => {})).catch(() => {});
  const event = { type: 'message', channel: 'a', payload: 'x'.repeat(1024 * 1024) };
  for (let count = 0; count < 101; count++) source.onEvent(event);
  await turn();
  expect(notifier.counters.dropped).toBe(100 - 32);
});

test('idle waits for a handler to finish what is buffered', async () => {
  const source = new SteppedSource();
  const notifier = createNotifier(source);
  const seen = [];
  void notifier.subscribe('a', (event) => turn().then(() => seen.push(event.payload)));
  for (const payload of ['1', '2']) source.onEvent({ type: 'message', channel: 'a', payload });
  await notifier.idle();
  expect(seen).toEqual(['1', '2']);
});

async function connected(subscribe) {
  const source = new SteppedSource();
  const notifier = createNotifier(source);
  source.connect();
  const subscribing = subscribe(notifier);
  for (await turn(); source.pending; await turn()) source.step();
  const send = (payload) => source.onEvent({ type: 'message', channel: 'a', payload });
  return { notifier, send, subscription: await subscribing };
}

test('a held subscriber gets all that came before its release, even past its bufferSize', async () => {
  const seen = [];
  const handler = (event) => turn().then(() => seen.push(event.payload));
  const { notifier, send, subscription } = await connected((notifier) =>
    notifier.subscribeHeld('a', handler, { bufferSize: 2 }),
  );
  for (const payload of '12345') send(payload);
  await turn();
  await notifier.idle();
  expect(seen).toEqual([]);

  subscription.release();
  await turn();
  send('6');
  await notifier.idle();
  expect(seen.join('')).toBe('123456');

  for (const payload of 'abcdefgh') send(payload);
  await notifier.idle();
  expect(notifier.counters.dropped).toBeGreaterThan(0);
});

test.each(['stop', 'endSubscriptions'])(
  '%s waits for the running call, and starts no other',
  async (how) => {
    const seen = [];
    const { notifier, send, subscription } = await connected((notifier) =>
      notifier.subscribeHeld('a', async (event) => {
        await turn();
        await notifier.notify('b');
        seen.push(event.payload);
      }),
    );
    subscription.release();
    await turn();
    for (const payload of '12') send(payload);
    await (how === 'stop' ? subscription.stop() : notifier.endSubscriptions());
    expect(seen).toEqual(['1']);
    await notifier.idle();
    expect(seen).toEqual(['1']);
  },
);
