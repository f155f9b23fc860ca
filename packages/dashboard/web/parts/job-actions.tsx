const VERBS = {
  retry: { label: 'Retry', done: 'Retried', effect: 'Each gets fresh attempts.' },
  cancel: {
    label: 'Cancel',
    done: 'Cancelled',
    effect:
      'A cancelled job, even one that was dead, is removed for good once its keepFor has passed.',
  },
  delete: {
    label: 'Delete',
    done: 'Deleted',
    effect: 'This cannot be undone.',
  },
};

type Verb = keyof typeof VERBS;

function verbsFor(state: string): Verb[] {
  if (state === 'dead') return ['retry', 'cancel', 'delete'];
  if (['running', 'unfinished', 'held'].includes(state)) return ['cancel'];
  return state === 'completed' || state === 'cancelled' ? ['delete'] : ['cancel', 'delete'];
}

import type { ComponentChildren, JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Outcomes } from '../../src/api/writes.js';
import { isStopping, type Job, type JobRow, read, settings, write } from '../data/api.js';
import { count, plural, sum } from '../data/format.js';
import { countAll, type Tally } from '../data/long-reads.js';
import type { Params } from '../data/route.js';
import { type Load, type Loaded, useLoad } from '../data/use-read.js';
import { Action, change, Dialog, type Report, withObstacle } from './action.js';
import { Await, Facts } from './layout.js';

/** With `json`, that becomes the job's payload. */
async function retry(job: Job, json?: string): Promise<Report> {
  const { id, stamp, orderingKey } = job;
  if (!(await write(json === undefined ? 'retry' : 'retryWith', { id, stamp }, { json })))
    return { warning: 'Nothing changed.' };
  const after = orderingKey ? ', after the jobs ahead of it on its ordering key' : '';
  return withObstacle(`Job ${id} is due now${after}.`, job);
}

function canRetry(job: Job): boolean {
  if (job.compensation || isStopping(job)) return false;
  return job.state === 'cancelled' ? !job.flowId : ['dead', 'scheduled'].includes(job.state);
}

export function JobActions({ job }: { job: Job }): JSX.Element {
  const { state } = job;
  const sleep = job.waitingFor.find(({ kind }) => kind === 'sleep');
  const isReadable =
    !settings.redacted && !JSON.stringify(job.payload).includes('pg-queue:encoded:\\u001f');
  const stops = verbsFor(state).filter((verb) => verb !== 'retry' && !isStopping(job));
  const wake = sleep && (
    <Dialog
      title={`Run job ${job.id} now?`}
      confirm="End the sleep"
      isDangerous
      onConfirm={() => retry(job)}
    >
      <p class="notice">
        If it is waiting out the sleep “{sleep.step}”, that ends early, and all that comes after it
        runs now.
      </p>
    </Dialog>
  );
  const edit = (
    <Dialog
      title={`Edit job ${job.id}`}
      confirm="Save and retry"
      onConfirm={({ json }) => retry(job, json)}
    >
      <p class="muted">The old payload is not kept. Steps that have finished do not run again.</p>
      <textarea
        name="json"
        aria-label="Payload"
        defaultValue={JSON.stringify(job.payload, null, 2)}
      />
    </Dialog>
  );
  return (
    <>
      {canRetry(job) && (
        <Action kind="primary" dialog={wake} run={() => retry(job)}>
          {state === 'scheduled' ? 'Run now' : 'Retry'}
        </Action>
      )}
      {state === 'dead' && canRetry(job) && isReadable && (
        <Action dialog={edit}>Edit and retry</Action>
      )}
      {buttons(stops, '', (verb) => (
        <ChosenDialog verb={verb} jobs={[job]} />
      ))}
    </>
  );
}

interface BulkProps {
  selection: Params;
  /** The message that `selection.errorOf` stands for. */
  error?: string | null;
}

function buttons(
  verbs: Verb[],
  suffix: string,
  dialogFor: (verb: Verb) => JSX.Element,
): JSX.Element[] {
  return verbs.map((verb) => (
    <Action key={verb} kind={verb === 'delete' && 'danger'} dialog={dialogFor(verb)}>
      {VERBS[verb].label + suffix}
    </Action>
  ));
}

/** Acts on every job that a selection with a state matches. */
export function BulkActions(props: BulkProps): ComponentChildren {
  const verbs = verbsFor(props.selection.state!);
  return buttons(verbs, ' all', (verb) => <BulkDialog verb={verb} {...props} />);
}

/** Acts on the rows that are ticked, with what all of them allow. */
export function ChosenActions({ jobs }: { jobs: JobRow[] }): ComponentChildren {
  const verbs = verbsFor('dead').filter((verb) =>
    jobs.every((job) => verbsFor(job.state).includes(verb)),
  );
  return buttons(verbs, ` ${jobs.length} chosen`, (verb) => (
    <ChosenDialog verb={verb} jobs={jobs} />
  ));
}

type Chosen = Pick<JobRow, 'id' | 'stamp' | 'queue' | 'kind' | 'group' | 'orderingKey'>;

/** Acts on these jobs as they were when it opened. */
function ChosenDialog({ verb, jobs }: { verb: Verb; jobs: Chosen[] }): JSX.Element {
  const { label, done, effect } = VERBS[verb];
  const { id, stamp } = jobs[0]!;
  const isOne = jobs.length === 1;
  const ids = jobs.map((job) => job.id);
  const { counted, onAgree } = useTally({ ids }, async (signal) => ({
    owners: jobs.map((job) => ({ ...job, count: 1, ordered: job.orderingKey ? 1 : 0 })),
    effects: verb === 'retry' ? [] : await read('effects', { ids }, signal),
    isWhole: true,
  }));
  const onConfirm = async (): Promise<Report> => {
    const tally = await onAgree();
    const stamps = Object.fromEntries(jobs.map((job) => [job.id, job.stamp]));
    if (!isOne || verb === 'retry')
      return reportOf(verb, await write(`${verb}Many`, { stamps }), tally);
    return change(verb, { id, stamp }, `${done} job ${id}.`);
  };
  return (
    <Dialog
      title={isOne ? `${label} job ${id}?` : `${label} the chosen jobs?`}
      confirm={`${label} ${isOne ? 'job' : 'jobs'}`}
      isDangerous={verb !== 'retry'}
      isWaiting={!counted.data}
      onConfirm={onConfirm}
    >
      <Await read={counted}>
        {(tally) => <Owners tally={tally} startsOthers={verb !== 'retry'} />}
      </Await>
      <p class="muted">{effect}</p>
    </Dialog>
  );
}

/**
 * Counts what an action on `jobs` would take. Once that is agreed to, it stays as it is. Their children
 * and flows move on while the dialog is open, which no stamp shows, so `onAgree` reads the effects again.
 */
function useTally(
  jobs: object,
  load: Load<Tally>,
): { counted: Loaded<Tally>; onAgree(): Promise<Tally> } {
  const [agreed, setAgreed] = useState<Tally>();
  const wasCorrected = useRef(false);
  const loaded = useLoad(String(!agreed), agreed ? async () => agreed : load, null);
  const counted = agreed ? { data: agreed } : loaded;
  const onAgree = async (): Promise<Tally> => {
    const tally = counted.data!;
    setAgreed(tally);
    if (tally.effects.length === 0) return tally;
    const effects = await read('effects', { ...jobs, ...tally.bounds });
    // Busy children change the numbers all the time, so after one correction only a new sentence counts.
    const gist = (effect: string): string =>
      wasCorrected.current ? effect.split(':')[0]! : effect;
    if (effects.every((effect) => tally.effects.map(gist).includes(gist(effect)))) return tally;
    wasCorrected.current = true;
    setAgreed({ ...tally, effects });
    throw new Error('What this sets off has changed, so nothing was done. Read it again.');
  };
  return { counted, onAgree };
}

const totalOf = ({ owners }: Tally): number => sum(owners, (owner) => owner.count);

async function reportOf(
  verb: Verb,
  { changed, passedOver }: Outcomes['retryMany'],
  tally: Tally,
): Promise<Report> {
  const reasons = Object.entries(passedOver);
  const missing = totalOf(tally) - changed - sum(reasons, ([, jobs]) => jobs);
  if (missing > 0) reasons.push(['it had moved on', missing]);
  const text = [
    `${VERBS[verb].done} ${plural(changed, 'job')}.`,
    ...reasons.map(([reason, jobs]) => `Passed over ${count(jobs)}, each because ${reason}.`),
  ].join(' ');
  if (reasons.length > 0 || changed === 0) return { warning: text };
  if (verb !== 'retry') return text;
  const [queue, group, kind] = (['queue', 'group', 'kind'] as const).map((name) => {
    const values = new Set(tally.owners.map((owner) => owner[name]));
    return values.size === 1 ? ([...values][0] ?? undefined) : undefined;
  });
  return withObstacle(text, { queue, group, kind });
}

function BulkDialog({ verb, selection, error }: BulkProps & { verb: Verb }): JSX.Element {
  const { label, done, effect } = VERBS[verb];
  const { state, tag, key, parent, text, match } = selection;
  const [changed, setChanged] = useState<number>();
  const { counted, onAgree } = useTally(selection, countAll(selection, verb !== 'retry'));

  const onConfirm = async (_: unknown, signal: AbortSignal): Promise<Report> => {
    let soFar = 0;
    const onProgress = (total: number): void => setChanged((soFar = total));
    const tally = await onAgree();
    try {
      const input = { ...selection, ...tally.bounds };
      return await reportOf(verb, await write(`${verb}Many`, input, { onProgress, signal }), tally);
    } catch (failure) {
      const progress = `${done} ${plural(soFar, 'job')}, and perhaps the chunk of up to 500 that was under way.`;
      if (signal.aborted) return { warning: `Stopped. ${progress} The rest are as they were.` };
      throw soFar > 0 ? new Error(`${(failure as Error).message} ${progress}`) : failure;
    }
  };
  const errorLabel = match ? 'Exactly this error' : 'Errors like';
  const startsOthers = verb !== 'retry' && state !== 'waiting' && state !== 'unfinished';
  return (
    <Dialog
      title={`${label} all matching jobs?`}
      confirm={`${label} jobs`}
      isDangerous={verb !== 'retry'}
      isWaiting={!counted.data?.owners.length || counted.isPartial}
      canStop
      onConfirm={onConfirm}
    >
      <Await read={counted}>
        {(tally) => <Owners tally={tally} startsOthers={startsOthers} />}
      </Await>
      <Facts
        of={{
          State: state,
          Tag: tag,
          Key: key,
          'Children of': parent,
          Text: text,
          [errorLabel]: error && <span class="message">{error}</span>,
        }}
      />
      <p class="muted">This takes every match, not only those on screen. {effect}</p>
      {changed !== undefined && <p>{`${done} ${plural(changed, 'job')} so far…`}</p>}
    </Dialog>
  );
}

/** The commonest queues, kinds or groups, with their counts. */
function largest({ owners }: Tally, by: 'queue' | 'kind' | 'group'): string | false {
  const counts = new Map<string | null, number>();
  for (const owner of owners) counts.set(owner[by], (counts.get(owner[by]) ?? 0) + owner.count);
  const sorted = [...counts].sort((a, b) => b[1] - a[1]);
  const named = sorted.slice(0, 5).map(([name, jobs]) => `${name ?? `no ${by}`} (${count(jobs)})`);
  if (sorted.length > 5) named.push(`and ${count(sorted.length - 5)} more`);
  return sorted.some(([name]) => name !== null) && named.join(', ');
}

function Owners({ tally, startsOthers }: { tally: Tally; startsOthers: boolean }): JSX.Element {
  return (
    <>
      <Facts
        of={{
          Jobs: `${tally.isWhole ? '' : 'at least '}${count(totalOf(tally))}`,
          Queues: largest(tally, 'queue'),
          Kinds: largest(tally, 'kind'),
          Groups: largest(tally, 'group'),
        }}
      />
      {tally.effects.map((effect) => (
        <p class="notice">{effect}</p>
      ))}
      {startsOthers && tally.owners.some(({ ordered }) => ordered > 0) && (
        <p class="notice">
          Jobs that wait behind these on an ordering key may start at once. To start none, act on
          the state “waiting”.
        </p>
      )}
    </>
  );
}
