import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Outcomes } from '../../src/api/writes.js';
import { type JobRow, write } from '../data/api.js';
import { count, plural, sum } from '../data/format.js';
import { countAll, type Tally, tallyOf } from '../data/long-reads.js';
import type { Params } from '../data/route.js';
import { useLoad } from '../data/use-read.js';
import { Action } from './action.js';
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
  const ask = (verb: Verb): void => {
    const { label, effect } = VERBS[verb];
    const tally = tallyOf(
      jobs.map((job) => ({ ...job, count: 1, ordered: job.orderingKey ? 1 : 0 })),
    );
    const input = {
      ids: jobs.map((job) => job.id),
      states: [...new Set(jobs.map((job) => job.state))],
    };
    const onConfirm = async (): Promise<Report> =>
      reportOf(verb, await write(`${verb}Many`, input), tally);
    openDialog(
      <Dialog
        title={`${label} the chosen jobs?`}
        confirm={`${label} jobs`}
        isDangerous={verb !== 'retry'}
        onConfirm={onConfirm}
      >
        <Owners tally={tally} startsOthers={verb !== 'retry'} />
        <p class="muted">{effect}</p>
      </Dialog>,
    );
  };
  return (
    <>
      {verbsFor('dead')
        .filter((verb) => jobs.every((job) => verbsFor(job.state).includes(verb)))
        .map((verb) => (
          <Action key={verb} kind={kindOf(verb)} onClick={() => ask(verb)}>
            {`${VERBS[verb].label} ${jobs.length} chosen`}
          </Action>
        ))}
    </>
  );
}

function reportOf(
  verb: Verb,
  { changed, passedOver }: Outcomes['retryMany'],
  tally: Tally,
): Report {
  const reasons = Object.entries(passedOver);
  const missing = tally.total - changed - sum(reasons, ([, jobs]) => jobs);
  if (missing > 0) reasons.push(['it had moved on to another state', missing]);
  const text = [
    `${VERBS[verb].done} ${plural(changed, 'job')}.`,
    ...reasons.map(([reason, jobs]) => `Passed over ${count(jobs)}, each because ${reason}.`),
  ].join(' ');
  return reasons.length > 0 || changed === 0 ? { warning: text } : text;
}

function BulkDialog({ verb, selection, error }: BulkProps & { verb: Verb }): JSX.Element {
  const { label, done, effect } = VERBS[verb];
  const { state, tag, parent, text, match } = selection;
  const [changed, setChanged] = useState<number>();
  const [confirmed, setConfirmed] = useState<Tally>();
  // Once confirmed, the count stays as it was agreed to.
  const counted = useLoad(
    String(!confirmed),
    confirmed ? async () => confirmed : countAll(selection),
    null,
  );
  const tally = confirmed ?? counted.data;

  const onConfirm = async (_: unknown, signal: AbortSignal): Promise<Report> => {
    let soFar = 0;
    const onProgress = (total: number): void => setChanged((soFar = total));
    setConfirmed(tally);
    try {
      const input = { ...selection, lastId: tally!.lastId };
      return reportOf(verb, await write(`${verb}Many`, input, { onProgress, signal }), tally!);
    } catch (failure) {
      const progress = `${done} ${plural(soFar, 'job')}, and perhaps the chunk of up to 500 that was under way.`;
      if (signal.aborted) return { warning: `Stopped. ${progress} The rest are as they were.` };
      throw soFar > 0 ? new Error(`${(failure as Error).message} ${progress}`) : failure;
    }
  };
  const errorLabel = match ? 'Exactly this error' : 'Errors like';
  return (
    <Dialog
      title={`${label} all matching jobs?`}
      confirm={`${label} jobs`}
      isDangerous={verb !== 'retry'}
      isWaiting={!tally?.total}
      onConfirm={onConfirm}
    >
      <Await read={{ ...counted, data: tally }}>
        {(data) => <Owners tally={data} startsOthers={verb !== 'retry' && state !== 'waiting'} />}
      </Await>
      <Facts
        of={{
          State: state,
          Tag: tag,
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

function largest(counts: Map<string, number>): string | null {
  const sorted = [...counts].sort((a, b) => b[1] - a[1]);
  const named = sorted.slice(0, 5).map(([name, jobs]) => `${name || 'no group'} (${count(jobs)})`);
  if (sorted.length > 5) named.push(`and ${count(sorted.length - 5)} more`);
  return named.join(', ') || null;
}

function Owners({ tally, startsOthers }: { tally: Tally; startsOthers: boolean }): JSX.Element {
  const jobs = `${tally.isWhole ? '' : 'at least '}${count(tally.total)}`;
  return (
    <>
      <Facts of={{ Jobs: jobs, Queues: largest(tally.queues), Groups: largest(tally.groups) }} />
      {startsOthers && tally.ordered > 0 && (
        <p class="notice">
          Jobs that wait behind these on an ordering key may start at once. To start none, act on
          the state “waiting”.
        </p>
      )}
    </>
  );
}
