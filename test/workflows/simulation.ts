import type { Change, Entry } from '../../packages/queue/src/features/steps/entry.js';
import type {
  CallRequest,
  JournalHost,
  Mismatch,
} from '../../packages/queue/src/features/steps/journal-calls.js';
import { Journal } from '../../packages/queue/src/features/steps/journal.js';
import {
  restoreError,
  StepFailedError,
  storeError,
} from '../../packages/queue/src/features/steps/stored-error.js';
import type { Random } from '../chaos/random.js';
import {
  generate,
  interpret,
  Ledger,
  MESSAGES,
  type Node,
  QuickRandom,
  RunLog,
  type StepNode,
  type Tools,
} from './programs.js';

// One job on the journal's module alone, with a clock, a store and a worker that are all made up.

const SPANS = [1, 3, 10, 40, 200, 3000];
const MAX_ATTEMPTS = 4;

type Ending =
  | { type: 'completed' | 'crashed' | 'cancelled' }
  | { type: 'failed'; isFinal: boolean }
  | { type: 'parked'; until: number }
  | { type: 'held'; mismatch: Mismatch };

export interface Mishaps {
  /** The numbers of the events before which the process dies. */
  crashesAt?: number[];
  cancelAt?: number;
  /** After so many runs the steps get new names, and once the job is held, `renamedFrom`. */
  renameAfter?: number;
  /** After so many runs the handler begins with a step that is `added`. */
  addAfter?: number;
}

export class Simulation {
  readonly ledger = new Ledger();
  readonly program: Node;
  /** How many events have happened. */
  events = 0;
  holds = 0;
  private readonly random: Random;
  private readonly lingerMs: number;
  private now = 1_000_000;
  private timers: { at: number; run: () => void; owner?: object }[] = [];

  private readonly rows = new Map<string, Entry>();
  private readonly unread: { id: string; name: string; at: number }[] = [];
  private readonly childrenEnd = new Map<string, number>();
  private sent = 0;
  private patienceMs = 0;
  private isCancelled = false;
  private isRoused = false;
  private attempt = 1;
  private deploy: 'first' | 'renamed' | 'mended' = 'first';
  private hasAdded = false;
  private live?: { journal: Journal; crash(): void };

  constructor(
    seed: number,
    private readonly mishaps: Mishaps = {},
  ) {
    this.random = new QuickRandom(seed);
    this.program = generate(this.random, SPANS);
    this.lingerMs = [0, 25, 25, 500][seed % 4]!;
  }

  /** Runs the job to its end, and gives what was against the promises. */
  async run(): Promise<string[]> {
    const { ledger, mishaps } = this;
    for (let count = this.random.between(0, 4); count > 0; count--)
      this.after(this.random.between(0, 300), () => this.send());
    let ending: Ending;
    do {
      if (ledger.runs.length === mishaps.renameAfter && !this.rethrows) this.deploy = 'renamed';
      this.hasAdded ||= ledger.runs.length === mishaps.addAfter;
      ending = await this.runOnce(false);
    } while (await this.goesOn(ending));

    const isFailed = ending.type !== 'completed';
    if (this.deploy === 'renamed') this.deploy = 'mended';
    while (isFailed && this.isOwing() && ledger.faults.length === 0) await this.runOnce(true);
    ledger.checkReplays();
    ledger.checkUndone(isFailed, mishaps.crashesAt !== undefined);
    const taken = [...this.rows.values()]
      .filter(({ message }) => message)
      .map(({ result }) => result);
    if (
      new Set([...taken, ...this.unread.map(({ id }) => id)]).size !== this.sent ||
      taken.length + this.unread.length !== this.sent
    )
      ledger.faults.push('A message was lost, or received twice');
    return ledger.faults;
  }

  /** What followed a failure that is tried again need not be called again, so a new name there cannot be seen. */
  private get rethrows(): boolean {
    return JSON.stringify(this.program).includes('"rethrows":true');
  }

  private isOwing(): boolean {
    return [...this.rows.values()].some(({ compensation }) => compensation === 'pending');
  }

  private async goesOn(ending: Ending): Promise<boolean> {
    const { faults, runs } = this.ledger;
    if (runs.length > 300) faults.push('It runs without end');
    if (ending.type === 'held') {
      await this.until(() => this.isRoused || this.timers.length === 0);
      this.holds += Number(!this.isRoused);
      if (!this.isRoused && this.deploy !== 'renamed')
        faults.push(`It is held: ${JSON.stringify(ending.mismatch)}`);
      else if (!this.isRoused) this.deploy = 'mended';
    } else if (ending.type === 'parked') {
      if (ending.until < Infinity) this.after(ending.until - this.now, () => undefined);
      const isDue = (): boolean =>
        this.isRoused || this.isCancelled || this.now >= ending.until || this.isAnswered();
      await this.until(() => isDue() || this.timers.length === 0);
      for (let count = 0; !isDue() && count < 50; count++) this.send();
      if (!isDue()) faults.push('It is parked for ever');
    } else if (ending.type === 'failed' || ending.type === 'crashed') {
      if (this.attempt++ >= MAX_ATTEMPTS || (ending.type === 'failed' && ending.isFinal))
        return false;
    } else return false;
    return faults.length === 0 && !this.isCancelled;
  }

  private isAnswered(): boolean {
    return [...this.rows.values()].some(
      ({ name, state, kind, names }) =>
        state === 'open' &&
        (kind === 'children'
          ? this.childrenEnd.get(name)! <= this.now
          : this.unread.some((one) => names?.includes(one.name))),
    );
  }

  private send(): void {
    this.unread.push({
      id: `${++this.sent}`,
      name: MESSAGES[this.random.between(0, 1)]!,
      at: this.now,
    });
    this.notify();
  }

  private notify(): void {
    if (!this.random.oneIn(5)) this.live?.journal.nudge();
  }

  private after(ms: number, run: () => void, owner?: object): () => void {
    const timer = { at: this.now + ms, run, owner };
    this.timers.splice(this.timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => void (this.timers = this.timers.filter((one) => one !== timer));
  }

  private async until(isOver: () => boolean): Promise<void> {
    for (let idle = 0; ; this.events++) {
      await new Promise((resolve) => setImmediate(resolve));
      if (isOver()) return;
      if (
        this.live &&
        this.mishaps.crashesAt?.includes(this.events) &&
        !this.ledger.runs.at(-1)!.isUndoing
      )
        this.live.crash();
      else if (this.events === this.mishaps.cancelAt && !this.ledger.runs.at(-1)!.isUndoing)
        this.cancel();
      else {
        const timer = this.timers.shift();
        if (!timer || ++idle > 20_000) throw new Error('The run hangs.');
        this.now = Math.max(this.now, timer.at);
        timer.run();
      }
    }
  }

  private cancel(): void {
    this.isCancelled = true;
    const { live } = this;
    for (const one of this.ledger.executions) one.isAborted ||= one.outcome === 'running';
    this.after(this.random.between(0, 3), () => live?.journal.abort(new Error('cancelled')));
  }

  private store(changes: Change[]): void {
    for (const { isMoved, takes, outlastsCancel: _, ...entry } of changes) {
      const old = this.rows.get(entry.name);
      const kept = isMoved && old && { result: old.result, savedAt: old.savedAt, names: old.names };
      this.rows.set(entry.name, { ...entry, savedAt: this.now + this.events / 1e6, ...kept });
      const index = this.unread.findIndex(({ id }) => id === takes);
      if (index >= 0) this.unread.splice(index, 1);
      if (entry.state === 'done' && !['step', 'note'].includes(entry.kind) && !isMoved)
        this.attempt = 1;
    }
  }

  private async runOnce(isUndoing: boolean): Promise<Ending> {
    const { ledger, random } = this;
    const log = Object.assign(new RunLog(), { isUndoing });
    ledger.runs.push(log);
    this.isRoused = false;
    const startedAt = this.now;
    const owner = {};
    let [ending, suspended, isAborted]: [Ending?, Ending?, boolean?] = [];
    let isDead = false;
    const wait = (ms: number): Promise<void> =>
      new Promise((resolve) => isDead || this.after(ms, resolve, owner));
    const trip = (): Promise<void> => wait(random.between(0, 2));
    const abort = (error: unknown): void => journal.abort(error);
    const append = async (changes: Change[]): Promise<void> => {
      await trip();
      if (ending) throw new Error('not owned');
      const isRefused = this.isCancelled && !isUndoing;
      this.store(changes.filter(({ outlastsCancel }) => outlastsCancel || !isRefused));
      await trip();
      if (isRefused) abort(new Error('cancelled'));
    };

    let isSettled = false;
    const settle = (failure?: { error: unknown }): void => {
      if (isSettled) return journal.onReturn();
      isSettled = true;
      log.thrown = failure?.error;
      const isFinal = this.attempt >= MAX_ATTEMPTS || failure?.error instanceof StepFailedError;
      void journal.close(failure && { ...failure, isFinal }, !failure && !isAborted).then(() => {
        const own: Ending = failure ? { type: 'failed', isFinal } : { type: 'completed' };
        ending ??= this.isCancelled ? { type: 'cancelled' } : (suspended ?? own);
      });
    };
    const suspend = (as?: Ending): void => {
      suspended = as;
      if (!isSettled) settle();
    };
    let hasSlot = true;
    const host: JournalHost = {
      now: () => this.now,
      afterTurn: (callback) => void wait(0).then(callback),
      setTimer: (callback, ms) => this.after(ms, callback, owner),
      phase: () => 0,
      isBusy: () => false,
      linger: () => ({ leastMs: Math.min(this.lingerMs, 25), mostMs: this.lingerMs }),
      leaveSlot: () => void (hasSlot = false),
      takeSlot: () => {
        hasSlot ||= !random.oneIn(4);
        if (!hasSlot)
          void wait(random.between(1, 40)).then(() => ((hasSlot = true), journal.advance()));
        return hasSlot;
      },
      park: (ms) => suspend({ type: 'parked', until: this.now + ms }),
      hold: (mismatch) => suspend({ type: 'held', mismatch }),
      giveUp: () => suspend(),
      abort: (error) => (
        ending || this.isCancelled || ledger.faults.push(`It was aborted: ${String(error)}`),
        abort(error)
      ),
      warn: () => this.rethrows || ledger.faults.push('It was taken for an old job'),
      onLateCall: () => {
        this.isRoused = true;
        this.patienceMs = Math.max(this.patienceMs, 2 * (this.now - startedAt) + 1);
      },
    };
    const load = (): Promise<Entry[]> =>
      trip().then(() => [...this.rows.values()].map((row) => ({ ...row })));
    const journal = new Journal({ load, append }, host, { isUndoing });
    journal.stayUntil = startedAt + this.patienceMs;
    const onAbort = journal.abort.bind(journal);
    journal.abort = (error) => ((isAborted = true), onAbort(error));
    const cutOff = (): void => {
      for (const one of ledger.executions) if (one.outcome === 'running') one.outcome = 'cut off';
    };
    this.live = {
      journal,
      crash: () => {
        isDead = true;
        this.timers = this.timers.filter((timer) => timer.owner !== owner);
        cutOff();
        ending = { type: 'crashed' };
      },
    };

    const { deploy, hasAdded } = this;
    const naming = (name: string): object =>
      deploy === 'first'
        ? {}
        : { name: `new ${name}`, renamedFrom: deploy === 'mended' ? name : undefined };
    const tools: Tools = {
      plain: wait,
      call: (name, leaf) => {
        if (leaf.type !== 'step') return journal.call(this.waitFor(name, leaf, trip));
        return journal.call({ ...this.step(name, leaf, wait, append), ...naming(name) });
      },
    };
    const handle = async (): Promise<unknown> => {
      const added = {
        ...this.step('added', { type: 'step', ms: 1, fails: 0 }, wait, append),
        ...naming('added'),
        added: true,
        run: () => {
          if (this.rows.has('added')) ledger.faults.push('The added step runs again');
          return wait(1).then(() => ({}));
        },
      };
      if (hasAdded) await journal.call(added as CallRequest);
      return interpret(this.program, tools, log);
    };
    if (isUndoing) void this.undo(journal, handle).then(() => (ending = { type: 'completed' }));
    else
      handle().then(
        () => settle(),
        (error: unknown) => settle({ error }),
      );
    await this.until(() => ending !== undefined);
    this.live = undefined;
    return ending!;
  }

  private async undo(journal: Journal, handle: () => unknown): Promise<void> {
    await journal.loaded;
    for (const { request, entries } of await journal.find(journal.owed.now, handle)) {
      const mark = async (): Promise<void> =>
        entries.forEach(({ name }) => (this.rows.get(name)!.compensation = 'done'));
      if (request?.undo) await request.undo(entries[0]!, mark);
      else this.ledger.faults.push(`${entries[0]!.name} was not reached in the undo`);
    }
  }

  private step(
    name: string,
    node: StepNode,
    wait: (ms: number) => Promise<void>,
    append: (changes: Change[]) => Promise<void>,
  ): CallRequest {
    const { ledger } = this;
    const resultOf = ({ result }: Entry): unknown => result ?? undefined;
    return {
      ...{ kind: 'step', name, isTransactional: node.transaction, resultOf },
      errorOf: ({ error: json, failures }) => {
        const { error, message } = restoreError(json!, this);
        return {
          error: node.maxAttempts ? new StepFailedError(name, failures!, message, error) : error,
        };
      },
      retryMs: node.maxAttempts
        ? (failures) => (failures < node.maxAttempts! ? 30 * failures : undefined)
        : undefined,
      undo: node.compensates
        ? (entry, mark) => (ledger.undone.push({ name, result: resultOf(entry) }), mark())
        : undefined,
      run: async ({ seal }) => {
        const execution = Object.assign(ledger.begin(name, node), { isAborted: this.isCancelled });
        const working = wait(node.ms).then(() => ({ result: ledger.end(execution) }));
        if (node.timeout !== undefined && node.timeout < node.ms) {
          const rest = working.then(
            (late) => (node.transaction ? undefined : late),
            () => undefined,
          );
          const error = await wait(node.timeout).then(() => new RangeError(execution.result));
          return { error, json: storeError(error), isUnknown: true, rest };
        }
        try {
          const answer = await working;
          if (!node.transaction) return answer;
          const change = seal(answer);
          await append([]);
          if (this.isCancelled || ledger.runs.length - 1 !== execution.run || !this.live)
            throw new Error('refused');
          this.store([change]);
          ledger.committed.push(answer.result);
          await wait(1);
          return answer;
        } catch (error) {
          return { error, json: storeError(error) };
        }
      },
    };
  }

  private waitFor(
    name: string,
    leaf: Exclude<Parameters<Tools['call']>[1], StepNode>,
    trip: () => Promise<void>,
  ): CallRequest {
    const common = {
      name,
      errorOf: () => ({ error: undefined }),
      resultOf: ({ result }: Entry) => result ?? null,
    };
    if (leaf.type === 'sleep')
      return { ...common, kind: 'sleep', begin: () => ({ waitMs: leaf.ms }) };
    if (leaf.type === 'receive') {
      const look = async () => {
        await trip();
        const found = this.unread.find((one) => one.name === leaf.message);
        await trip();
        return found && { at: found.at, takes: found.id, message: found.name, result: found.id };
      };
      return {
        ...common,
        kind: 'receive',
        names: [leaf.message],
        begin: () => ({ waitMs: leaf.timeout }),
        look,
      };
    }
    return {
      ...common,
      kind: 'children',
      begin: async () => {
        await trip();
        if (this.childrenEnd.has(name))
          this.ledger.faults.push(`The children of ${name} were made twice`);
        this.childrenEnd.set(name, this.now + leaf.ms);
        this.store([{ name, kind: 'children', state: 'open' }]);
        this.after(leaf.ms, () => this.notify());
        await trip();
        return {};
      },
      look: () =>
        trip().then(() =>
          this.childrenEnd.get(name)! <= this.now ? { at: this.childrenEnd.get(name)! } : undefined,
        ),
    };
  }
}
