import fc from 'fast-check';

export const QUEUES = ['p', 'q'] as const;
export type Queue = (typeof QUEUES)[number];
/** How many jobs of a queue its worker runs at once. */
export const SLOTS: Record<Queue, number> = { p: 3, q: 1 };
export const MAX_ATTEMPTS = 3;
/** Each queue has a decorated handler for the kind `fixed`, and these two that are made in code. */
export const MADE = ['made', 'rest'] as const;
export type Made = (typeof MADE)[number];
/** The `maxAttempts` of the handler `made`. */
export const MADE_ATTEMPTS = 2;

/** A job to enqueue. Its name is also its first payload. All times are in hours. */
export interface NewJob {
  name: string;
  queue?: Queue;
  kind?: string;
  backoff?: number;
  group?: string;
  orderingKey?: string;
  priority?: number;
  delay?: number;
  deadline?: number;
  maxAttempts?: number;
  tag?: string;
  /** `keepFor: 0` */
  unkept?: boolean;
  unique?: string;
  replace?: boolean;
  /** `unique.for` */
  hold?: number;
  debounce?: string;
  throttle?: string;
  /** In a flow: the names of the jobs that it comes after. */
  after?: string[];
}

export const ENDINGS = ['complete', 'completeWith', 'fail', 'failLate', 'die', 'snooze'] as const;
export type Ending = (typeof ENDINGS)[number];

/** What a handler can do and then go on. `reserve` is a step with a compensation. */
export type Call =
  | { do: 'step' | 'reserve' | 'sleep' }
  | { do: 'receive'; timeout?: number }
  | { do: 'children'; jobs: NewJob[]; failFast?: boolean; compensate?: boolean };

export interface Limits {
  globalConcurrency?: number | null;
  groupConcurrency?: number | null;
  rateLimit?: number | null;
  groupRateLimit?: number | null;
}

/** A job's name. One that is generated is a number, until the first run picks a job by it. */
type Target = { job: string | number; byKey?: boolean };

export type Operation = (
  | { do: 'enqueue'; queue?: Queue; jobs: NewJob[] }
  | { do: 'flow'; jobs: NewJob[]; backwards?: boolean }
  | ({ do: 'update'; payload?: string; delay?: number; priority?: number } & Target)
  | ({ do: 'send'; message: string; unique?: string } & Target)
  // `sendTo` with `orEnqueue`, for the key of this one job. The trial notes who has that key by then.
  | { do: 'deliver'; message: string; queue?: Queue; jobs: NewJob[]; holder?: string }
  // The trial notes that a retry found its job live. If that is cancelled before the commit, it stays so.
  | ({ do: 'retry'; wasLive?: boolean } & Target)
  | ({ do: 'cancel' | 'delete' } & Target)
  | (({ do: Ending } | Call) & Target)
  | { do: 'pause' | 'resume'; queue?: Queue; group?: string; for?: number }
  | { do: 'limit'; queue?: Queue; group?: string; limits: Limits }
  | { do: 'redrive' | 'cancelMany'; queue?: Queue }
  | { do: 'erase'; tag: string }
  | { do: 'work' | 'stop'; queue?: Queue; handler: Made }
  | { do: 'resize'; queue?: Queue; slots: number }
  // After `deafen`, workers hear no wake-ups.
  | { do: 'advance' | 'crash' | 'deafen' | 'claim' | 'close' }
) & {
  /** It is done in a transaction, which stays open until `close` and then ends in this way. */
  open?: 'commit' | 'rollback';
  /** That transaction is REPEATABLE READ, in which the engine locks less. */
  isolated?: boolean;
  /** The engine's statement for it commits only after the next operation, as if another process were slow. */
  slow?: boolean;
  /** No worker claims between it and the next operation. */
  hurry?: boolean;
};

export type Of<Kind> = Operation & { do: Kind };

const COMMANDS: string[] = [...ENDINGS, 'step', 'reserve', 'sleep', 'receive', 'children'];
/** Whether a running job's handler does it. */
export const isCommand = (operation: Operation): boolean => COMMANDS.includes(operation.do);

const FEATURES = [
  ...['queues', 'groups', 'ordering', 'priorities', 'delays', 'attempts', 'tags', 'unkept'],
  ...['unique', 'replace', 'hold', 'debounce', 'throttle', 'flows', 'failures', 'crashes'],
  ...['steps', 'compensation', 'sleeps', 'messages', 'children'],
  ...['update', 'retry', 'cancel', 'delete', 'bulk', 'pauses', 'concurrency', 'rates'],
  ...['transactions', 'hurry', 'deafness', 'races', 'deadlines', 'deliveries'],
] as const;
type Feature = (typeof FEATURES)[number];

/** Operations that use only some features, since those then meet far more often. */
function operationsWith(features: Set<Feature>): fc.Arbitrary<object> {
  const any = fc.constantFrom;
  const none = fc.constant(undefined);
  const perhaps = (feature: Feature, ...values: unknown[]) =>
    features.has(feature) ? any(undefined, ...values) : none;
  const rarely = (feature: Feature, value: unknown) =>
    perhaps(feature, undefined, undefined, value);
  const oneOf = (choices: [Feature | null, number, Record<string, fc.Arbitrary<unknown>>][]) =>
    fc.oneof(
      ...choices
        .filter(([feature]) => !feature || features.has(feature))
        .map(([, weight, fields]) => ({ weight, arbitrary: fc.record(fields) })),
    );

  const queue = perhaps('queues', 'q');
  const group = perhaps('groups', 'g', 'g', 'h');
  const priority = perhaps('priorities', undefined, -1, 1);
  const delay = perhaps('delays', undefined, undefined, 1, 2);
  const key = any('x', 'x', 'x', 'y');
  const untimed = {
    ...{ group, priority, tag: perhaps('tags', 't'), unkept: rarely('unkept', true) },
    maxAttempts: perhaps('attempts', 1, 2),
  };
  const options = {
    ...untimed,
    delay,
    deadline: rarely('deadlines', 2),
    orderingKey: perhaps('ordering', 'k', 'k', 'k', 'l'),
  };
  const keyed = { ...options, unique: key, hold: perhaps('hold', 1) };
  const list = (job: fc.Arbitrary<object>, maxLength: number) =>
    fc.array(job, { minLength: 1, maxLength });
  const jobs = oneOf([
    [null, 2, options],
    ['unique', 2, keyed],
    ['replace', 3, { ...keyed, replace: any(true) }],
    ['debounce', 2, { ...untimed, debounce: key, delay }],
    ['throttle', 1, { ...options, throttle: key }],
  ]);
  const nodes = fc.record({ ...options, queue, after: fc.array(fc.nat(3), { maxLength: 2 }) });
  const taker = fc.record({ group, priority, orderingKey: options.orderingKey, unique: key });
  const size = any(null, 1, 1, 2);

  const hurry = rarely('hurry', true);
  const open = perhaps(
    'transactions',
    undefined,
    undefined,
    undefined,
    'commit',
    'commit',
    'rollback',
  );
  const slow = perhaps('races', undefined, true);
  const job = fc.nat(99);
  const isolated = rarely('transactions', true);
  const target = { job, open, isolated, hurry, byKey: any(undefined, true) };
  const run = (...kinds: string[]) => ({ do: any(...kinds), job, hurry, slow });
  return oneOf([
    [null, 9, { do: any('enqueue'), queue, jobs: list(jobs, 2), open, isolated, hurry }],
    [
      'flows',
      3,
      { do: any('flow'), jobs: list(nodes, 4), backwards: any(undefined, true), open, hurry },
    ],
    [null, 7, run('complete', 'complete', 'completeWith')],
    ['failures', 10, run('fail', 'failLate', 'die', 'die', 'snooze')],
    ['steps', 2, run('step')],
    ['compensation', 6, run('reserve')],
    ['sleeps', 3, run('sleep')],
    ['messages', 4, { ...run('receive'), timeout: any(undefined, 1) }],
    ['messages', 4, { do: any('send'), ...target, slow, unique: any(undefined, 'm') }],
    [
      'children',
      6,
      {
        ...run('children'),
        jobs: list(fc.record({ ...options, queue }), 3),
        failFast: any(undefined, true),
        compensate: rarely('compensation', true),
      },
    ],
    [
      'deliveries',
      4,
      { do: any('deliver'), queue, jobs: list(taker, 1), open, isolated, hurry, slow },
    ],
    ['races', 3, { do: any('claim'), slow: any(true) }],
    ['update', 4, { do: any('update'), ...target, priority, delay: any(undefined, 0, 1) }],
    ['retry', 4, { do: any('retry'), ...target }],
    ['cancel', 4, { do: any('cancel'), ...target }],
    ['delete', 3, { do: any('delete'), ...target }],
    ['bulk', 1, { do: any('redrive', 'redrive', 'cancelMany'), queue }],
    ['tags', 1, { do: any('erase'), tag: any('t') }],
    ['pauses', 1, { do: any('pause'), queue, group, for: any(undefined, 1) }],
    ['pauses', 2, { do: any('resume'), queue, group }],
    ...(['concurrency', 'rates'] as const).map((feature): Parameters<typeof oneOf>[0][0] => {
      const names = LIMITS[feature];
      const limits = fc.dictionary(any(...names), size, { minKeys: 1, maxKeys: 2 });
      return [feature, 2, { do: any('limit'), queue, group: rarely('groups', 'g'), limits }];
    }),
    [null, 2, { do: any('advance') }],
    ['deafness', 1, { do: any('deafen') }],
    ['crashes', 1, { do: any('crash') }],
    ['transactions', 2, { do: any('close') }],
  ]);
}

const LIMITS = {
  concurrency: ['globalConcurrency', 'groupConcurrency'],
  rates: ['rateLimit', 'groupRateLimit'],
};

/** Gives jobs kinds and backoffs, and has workers come, go and change between the operations. */
function withKinds(operations: Operation[], random: fc.Random): Operation[] {
  const any = <T>(...values: T[]): T => values[random.nextInt(0, values.length - 1)]!;
  return operations.flatMap((operation): Operation[] => {
    for (const job of 'jobs' in operation ? operation.jobs : []) {
      job.kind = any(undefined, 'made', 'made', 'fixed', 'other');
      job.backoff = any(undefined, undefined, 0, 1);
    }
    if (random.nextInt(0, 4) > 0) return [operation];
    const queue = any(undefined, undefined, 'q' as const);
    const change = any('stop', 'stop', 'stop', 'work', 'work', 'resize' as const);
    return [
      operation,
      change === 'resize'
        ? { do: change, queue, slots: any(1, 2, 4) }
        : { do: change, queue, handler: any(...MADE, 'rest') },
    ];
  });
}

/** Gives each job, payload and message a name of its own, and drops what is not set. */
function named(drawn: object[]): Operation[] {
  let count = 0;
  const operations = JSON.parse(JSON.stringify(drawn)) as Operation[];
  for (const operation of operations) {
    if (operation.do === 'send' || operation.do === 'deliver') operation.message = `m${++count}`;
    if (operation.do === 'update') operation.payload = `v${++count}`;
    if (!('jobs' in operation)) continue;
    operation.jobs = operation.jobs.map((job, index) => {
      const after = index > 0 && job.after?.map((back) => `j${count - (Number(back) % index)}`);
      return { ...{ name: `j${++count}` }, ...job, after: after ? [...new Set(after)] : undefined };
    });
  }
  return JSON.parse(JSON.stringify(operations)) as Operation[];
}

const REQUIRED = new Set([
  'do',
  'job',
  'jobs',
  'name',
  'message',
  'payload',
  'limits',
  'handler',
  'slots',
]);

/** Copies of a value that each lack one thing: a run of items, an item or an optional field. */
function* smaller(value: unknown): Generator<unknown> {
  if (Array.isArray(value)) {
    for (let size = value.length >> 1; size > 0; size >>= 1)
      for (let end = value.length; end >= size; end -= size)
        yield [...value.slice(0, end - size), ...value.slice(end)];
    for (const [at, item] of value.entries())
      for (const less of smaller(item)) yield value.map((old, i) => (i === at ? less : old));
  } else if (typeof value === 'object' && value) {
    for (const [name, field] of Object.entries(value)) {
      const others = Object.entries(value).filter(([other]) => other !== name);
      if (!REQUIRED.has(name)) yield Object.fromEntries(others);
      for (const less of smaller(field)) yield { ...value, [name]: less };
    }
  }
}

/** Operations name their jobs, so any of them can be left out without changing the others' meaning. */
export class Sequences extends fc.Arbitrary<Operation[]> {
  generate(random: fc.Random): fc.Value<Operation[]> {
    const percent = random.nextInt(30, 90);
    const features = new Set(FEATURES.filter(() => random.nextInt(0, 99) < percent));
    // These keep jobs apart, so half of all sequences do without them.
    if (random.nextBoolean())
      for (const feature of ['groups', 'pauses', 'rates', 'throttle'] as const)
        features.delete(feature);
    const lists = fc.array(operationsWith(features), { minLength: 40, maxLength: 60 });
    const drawn = lists.generate(random, undefined).value;
    const hasKinds = random.nextInt(0, 2) === 0;
    return new fc.Value(
      named(hasKinds ? withKinds(JSON.parse(JSON.stringify(drawn)) as Operation[], random) : drawn),
      undefined,
    );
  }

  canShrinkWithoutContext(value: unknown): value is Operation[] {
    return Array.isArray(value);
  }

  /** The context is how many copies were tried in vain. They come last, as they seldom fail now. */
  shrink(operations: Operation[], tried: unknown = 0): fc.Stream<fc.Value<Operation[]>> {
    const values = [...smaller(operations)].map(
      (less, index) => new fc.Value(structuredClone(less) as Operation[], index),
    );
    return fc.stream([...values.splice(tried as number), ...values].values());
  }
}
