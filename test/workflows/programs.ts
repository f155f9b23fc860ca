import { Random } from '../chaos/random.js';

// Random handlers, and the ledger that holds their runs to the promises of a workflow.

/** A hash for each draw would cost more than the journal does. */
export class QuickRandom extends Random {
  constructor(private state: number) {
    super('');
  }

  override between(least: number, most: number): number {
    let mixed = (this.state = (this.state + 0x9e3779b9) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return least + (((mixed ^ (mixed >>> 15)) >>> 0) % (most - least + 1));
  }
}

export interface StepNode {
  type: 'step';
  ms: number;
  /** How many of its first executions throw. One that throws more than twice has the same error each time. */
  fails: number;
  transaction?: boolean;
  compensates?: boolean;
  timeout?: number;
  maxAttempts?: number;
}

type Leaf =
  | StepNode
  | { type: 'sleep' | 'children'; ms: number }
  | { type: 'receive'; message: string; timeout?: number };

export type Node = { id: number } & (
  | (Leaf & { /** It awaits something plain first. */ plainMs?: number })
  | { type: 'sequence' | 'all' | 'allSettled' | 'race' | 'any'; parts: Node[] }
  | { type: 'loop'; body: Node }
  | { type: 'try'; body: Node; otherwise: Node; rethrows: boolean }
);

export const MESSAGES = ['left', 'right'];

/** `spans` are the lengths of time to choose from. */
export function generate(random: Random, spans: number[]): Node {
  let id = 0;
  const pick = <T>(from: readonly T[]): T => random.pick(from);
  const maybe = <T>(oneIn: number, value: T): T | undefined =>
    random.oneIn(oneIn) ? value : undefined;
  const leaf = (): Leaf => {
    const type = pick(['step', 'step', 'step', 'step', 'sleep', 'receive', 'children'] as const);
    if (type === 'receive')
      return { type, message: pick(MESSAGES), timeout: maybe(2, pick(spans)) };
    if (type !== 'step') return { type, ms: pick(spans) };
    return {
      ...{ type, ms: pick([0, 0, ...spans]), fails: pick([0, 0, 0, 0, 1, 1, 2, 99]) },
      ...{ transaction: maybe(4, true), compensates: maybe(2, true) },
      ...{ timeout: maybe(8, pick(spans) + 1), maxAttempts: maybe(6, 3) },
    };
  };
  const node = (depth: number): Node => {
    if (depth === 0 || random.oneIn(4))
      return { id: id++, ...leaf(), plainMs: maybe(8, pick(spans)) };
    const type = pick([
      'sequence',
      'all',
      'allSettled',
      'race',
      'race',
      'any',
      'loop',
      'try',
      'try',
    ] as const);
    if (type === 'loop') return { id: id++, type, body: node(depth - 1) };
    if (type === 'try') {
      return {
        id: id++,
        type,
        body: node(depth - 1),
        otherwise: node(depth - 1),
        rethrows: random.oneIn(5),
      };
    }
    return {
      id: id++,
      type,
      parts: Array.from({ length: random.between(2, 3) }, () => node(depth - 1)),
    };
  };
  return { id: id++, type: 'sequence', parts: [node(2), node(2), node(1)] };
}

/** The methods of a job, and plain waiting. */
export interface Tools {
  call(name: string, leaf: Leaf): Promise<unknown>;
  plain(ms: number): Promise<void>;
}

/** An error of a step. */
export class Planned extends Error {}

/**
 * Runs a program. Each call's name holds a digest of all that its branch has been told, so a replay that is
 * told anything else, or in another order, makes other calls.
 */
export function interpret(program: Node, tools: Tools, run: RunLog): Promise<unknown> {
  const go = (node: Node, path: string): Promise<unknown> => {
    switch (node.type) {
      case 'sequence':
        return inTurn(node.parts, path);
      case 'loop':
        return inTurn([node.body, node.body], path);
      case 'try':
        return (async () => {
          try {
            return await go(node.body, path);
          } catch (error) {
            const value = await go(node.otherwise, digest(path, error));
            if (!node.rethrows) return value;
            throw error;
          }
        })();
      case 'all':
      case 'allSettled':
      case 'race':
      case 'any': {
        const entrants = node.parts.map((part) => go(part, path));
        const joined = (Promise[node.type] as (all: unknown[]) => Promise<unknown>).call(
          Promise,
          entrants,
        );
        if (node.type === 'race' || node.type === 'any') {
          // Only the win of a call that is itself in the race can be seen.
          const bare = node.parts.filter((part) => 'plainMs' in part && part.plainMs === undefined);
          const names = bare.map(({ id }) => `${id}@${path}`);
          for (const name of names) run.rivals.set(name, names);
        }
        return joined;
      }
      default: {
        const name = `${node.id}@${path}`;
        const call = (): Promise<unknown> => {
          run.events.push({ type: 'call', name });
          return tools.call(name, node).then(
            (value) => run.tell(name, node, value),
            (error: unknown) => run.tellError(name, error),
          );
        };
        return node.plainMs === undefined ? call() : tools.plain(node.plainMs).then(call);
      }
    }
  };
  const inTurn = async (parts: Node[], path: string): Promise<string> => {
    for (const part of parts) path = digest(path, await go(part, path));
    return path;
  };
  return go(program, '');
}

const describeError = (error: unknown): string =>
  `${(error as Error).constructor.name} ${(error as Error).message}`;

function digest(path: string, value: unknown): string {
  const text =
    path +
    JSON.stringify(value, (_, part) =>
      part instanceof Error ? describeError(part).split('#')[0] : part,
    );
  let hash = 2166136261;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return (hash >>> 0).toString(36);
}

interface Event {
  type: 'call' | 'value' | 'error' | 'start';
  name: string;
  told?: string;
}

/** What one run of the handler saw. */
export class RunLog {
  readonly events: Event[] = [];
  readonly errors = new Map<string, unknown>();
  /** For a call that is in a race, all the calls that are. */
  readonly rivals = new Map<string, string[]>();
  private readonly decided = new Set<string>();
  readonly lateMessages: string[] = [];
  /** What failed the attempt. */
  thrown?: unknown;
  isUndoing = false;

  tell(name: string, leaf: Leaf, value: unknown): unknown {
    this.events.push({ type: 'value', name, told: JSON.stringify(value) });
    if (leaf.type === 'receive' && value && this.decided.has(name)) this.lateMessages.push(name);
    for (const rival of this.rivals.get(name) ?? []) this.decided.add(rival);
    return [name, value];
  }

  tellError(name: string, error: unknown): never {
    this.events.push({ type: 'error', name, told: describeError(error) });
    this.errors.set(name, error);
    throw error;
  }

  /** Whether this error is what failed the attempt, or a part of that. */
  wasFatal(error: unknown, thrown = this.thrown): boolean {
    const { errors = [] } = (thrown ?? {}) as { errors?: unknown[] };
    return error === thrown || errors.some((one) => this.wasFatal(error, one));
  }
}

interface Execution {
  name: string;
  node: StepNode;
  /** How many runs had begun. */
  run: number;
  outcome: 'running' | 'returned' | 'threw' | 'cut off';
  result: string;
  isAborted?: boolean;
}

/** All that has happened to one job. */
export class Ledger {
  readonly runs: RunLog[] = [];
  readonly executions: Execution[] = [];
  /** The results of the transactional steps whose writes have committed. */
  readonly committed: string[] = [];
  readonly undone: { name: string; result: unknown }[] = [];
  readonly faults: string[] = [];

  begin(name: string, node: StepNode): Execution {
    const earlier = this.executions.filter((one) => one.name === name);
    if (earlier.some(({ outcome }) => outcome === 'running'))
      this.faults.push(`${name} runs beside itself`);
    if (this.runs.at(-1)!.isUndoing) this.faults.push(`${name} starts in an undo`);
    const execution: Execution = {
      ...{ name, node, run: this.runs.length - 1, outcome: 'running' },
      result: `${name}#${earlier.length}`,
    };
    this.executions.push(execution);
    this.runs.at(-1)!.events.push({ type: 'start', name });
    return execution;
  }

  end(execution: Execution): string {
    const throws = Number(execution.result.split('#')[1]) < execution.node.fails;
    execution.outcome = throws ? 'threw' : 'returned';
    if (throws) throw new Planned(execution.node.fails > 2 ? execution.name : execution.result);
    return execution.result;
  }

  /** Every run is told what the earlier ones were, in that order, and nothing that they were told happens again. */
  checkReplays(): void {
    let history: Event[] = [];
    const settled = new Map<string, string | undefined>();
    let hasOtherWays = false;
    this.runs.forEach((run, index) => {
      // An undo may replay a way that the handler has since left.
      if (run.isUndoing && hasOtherWays) return;
      const fault = (text: string): void => void this.faults.push(`In run ${index}, ${text}`);
      for (const name of run.lateMessages) fault(`${name} took a message after it had lost`);
      const events = run.events.filter(({ told }) => !/cancelled/.test(told ?? ''));
      const namesOf = (kind: string): string[] =>
        events.flatMap(({ type, name }) => (type === kind ? name : []));
      const [started, failed] = [namesOf('start'), namesOf('error')];
      // A failure after which nothing began may stand or not.
      const isDue = ({ name }: Event): boolean =>
        settled.has(name) || (failed.includes(name) && !started.includes(name));
      const due = history.filter(isDue);
      const order = new Set(due.map(({ name }) => name));
      const madeAt = new Map<string, number>();
      let replayed = 0;
      let isReopened = false;
      events.forEach(({ type, name, told }, at) => {
        if (type === 'call') return void madeAt.set(name, at);
        if (settled.has(name) && (type === 'start' || told !== settled.get(name)))
          fault(`${name} had settled as ${settled.get(name)}, and now: ${type} ${told}`);
        if (order.has(name) && type !== 'start' && due[replayed++]?.name !== name)
          fault(`${name} is told out of order`);
        else if (!order.has(name) && replayed < due.length && !run.isUndoing)
          fault(`${name} comes before the end of the replay`);
      });
      if (started.length > 0 || replayed === due.length)
        history = history.filter(
          ({ name }) => order.has(name) || !(started.includes(name) || failed.includes(name)),
        );
      events.forEach((event, at) => {
        const { type, name, told } = event;
        if (
          type === 'error' &&
          run.wasFatal(run.errors.get(name)) &&
          !told!.startsWith('StepFailedError')
        ) {
          isReopened = true;
          return void settled.delete(name);
        }
        const isPassed = (): boolean =>
          events.some((later) => later.type === 'start' && (madeAt.get(later.name) ?? 0) > at);
        if (type !== 'value' && type !== 'error') return;
        if (type === 'value' || told!.startsWith('StepFailedError') || isPassed())
          settled.set(name, told);
        if (!order.has(name)) history.push(event);
      });
      // What followed a failure that is tried again has no order until it is told again.
      if (isReopened) history = [];
      hasOtherWays ||= isReopened;
    });
    const writes = this.committed.map((result) => result.split('#')[0]);
    if (new Set(writes).size < writes.length)
      this.faults.push(`A write committed twice: ${writes.join()}`);
  }

  /** Whatever may have happened is undone once, last first, with the result that the handler saw. */
  checkUndone(isFailed: boolean, mayOverdo: boolean): void {
    const fault = (text: string): void => void this.faults.push(text);
    const names = this.undone.map(({ name }) => name);
    if (!isFailed) return names.length > 0 ? fault('A job that completed was undone') : undefined;
    if (new Set(names).size < names.length) fault(`A step was undone twice: ${names.join()}`);

    const owed = new Set<string>();
    for (const { name, node, outcome, result } of this.executions) {
      const mayHaveHappened = node.transaction
        ? this.committed.includes(result)
        : outcome !== 'threw';
      if (node.compensates && mayHaveHappened) owed.add(name);
    }
    for (const name of owed) if (!names.includes(name)) fault(`${name} was not undone`);
    for (const name of names) {
      const wasAborted = this.executions.some(
        (one) => one.name === name && (one.node.timeout || one.isAborted),
      );
      if (!owed.has(name) && !mayOverdo && !wasAborted) fault(`${name} was undone for nothing`);
    }
    const starts = this.runs.flatMap(({ events }) => events.filter(({ type }) => type === 'start'));
    const isFirstStart = (event: Event): boolean =>
      starts.find(({ name }) => name === event.name) === event;
    for (const { events } of this.runs.filter(({ isUndoing }) => !isUndoing)) {
      events.forEach(({ type, name, told }, at) => {
        const index = names.indexOf(name);
        if (type !== 'value' || index < 0) return;
        if (JSON.stringify(this.undone[index]!.result) !== told)
          fault(`${name} was undone with another result`);
        // Steps that were called side by side have no order.
        const since = events.slice(at);
        const follows = (later: Event): boolean =>
          since.some(({ type, name }) => type === 'call' && name === later.name);
        for (const later of since)
          if (isFirstStart(later) && follows(later) && names.indexOf(later.name) > index)
            fault(`${name} was undone before ${later.name}`);
      });
    }
  }
}
