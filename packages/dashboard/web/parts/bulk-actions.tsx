import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Outcomes } from '../../src/api/writes.js';
import { type JobRow, read, write } from '../data/api.js';
import { count, plural, sum } from '../data/format.js';
import { countAll, type Tally } from '../data/long-reads.js';
import type { Params } from '../data/route.js';
import { type Load, type Loaded, useLoad } from '../data/use-read.js';
import { Action, change, withObstacle } from './action.js';
import { Await, Facts } from './layout.js';
import { Dialog, openDialog, type Report } from './overlays.js';
import { kindOf, type Verb, VERBS, verbsFor } from './verbs.js';

interface BulkProps {
  selection: Params;
  /** The message that `selection.errorOf` stands for. */
  error?: string | null;
}

/** Acts on every job that a selection with a state matches. */
export function BulkActions(props: BulkProps): JSX.Element {
  return (
    <>
      {verbsFor(props.selection.state!).map((verb) => (
        <Action
          key={verb}
          kind={kindOf(verb)}
          onClick={() => openDialog(<BulkDialog verb={verb} {...props} />)}
        >
          {`${VERBS[verb].label} all`}
        </Action>
      ))}
    </>
  );
}

/** Acts on the rows that are ticked, with what all of them allow. */
export function ChosenActions({ jobs }: { jobs: JobRow[] }): JSX.Element {
  return (
    <>
      {verbsFor('dead')
        .filter((verb) => jobs.every((job) => verbsFor(job.state).includes(verb)))
        .map((verb) => (
          <Action
            key={verb}
            kind={kindOf(verb)}
            onClick={() => openDialog(<ChosenDialog verb={verb} jobs={jobs} />)}
          >
            {`${VERBS[verb].label} ${jobs.length} chosen`}
          </Action>
        ))}
    </>
  );
}

type Chosen = Pick<JobRow, 'id' | 'stamp' | 'queue' | 'kind' | 'group' | 'orderingKey'>;

/** Acts on these jobs as they were when it opened. */
export function ChosenDialog({ verb, jobs }: { verb: Verb; jobs: Chosen[] }): JSX.Element {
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
  const shared = (name: 'queue' | 'group'): string | undefined =>
    new Set(tally.owners.map((owner) => owner[name])).size === 1
      ? (tally.owners[0]![name] ?? undefined)
      : undefined;
  return verb === 'retry'
    ? withObstacle(text, { queue: shared('queue'), group: shared('group') })
    : text;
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
