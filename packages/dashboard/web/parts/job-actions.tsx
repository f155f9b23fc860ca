import type { JSX } from 'preact';
import { isStopping, type Job, read, settings, write } from '../data/api.js';
import { Action } from './action.js';
import { Dialog, openDialog, type Report, toast } from './overlays.js';
import { kindOf, type Verb, VERBS, verbsFor } from './verbs.js';

/** Says that a job is due, and what keeps it from starting. */
async function dueReport({ id, queue, group, orderingKey }: Job): Promise<Report> {
  const due = `Job ${id} is due now`;
  const [queues, policy] = await Promise.all([read('queues', {}), read('policy', { queue })]);
  const obstacle =
    (policy.paused && 'its queue is paused') ||
    (policy.groups.some((one) => one.group === group && one.paused) && 'its group is paused') ||
    (!queues.some((one) => one.queue === queue && one.served) && 'its queue has no worker');
  if (obstacle) return { warning: `${due}, but ${obstacle}.` };
  return orderingKey ? `${due}, after the jobs ahead of it on its ordering key.` : `${due}.`;
}

async function retry(job: Job): Promise<Report> {
  if (!(await write('retry', { id: job.id }))) return { warning: 'Nothing changed.' };
  return dueReport(job).catch(() => `Job ${job.id} is due now.`);
}

function canRetry(job: Job): boolean {
  if (job.compensation || isStopping(job)) return false;
  return job.state === 'cancelled' ? !job.flowId : ['dead', 'scheduled'].includes(job.state);
}

export function JobActions({ job }: { job: Job }): JSX.Element {
  const { id, state } = job;
  const ask = (verb: Verb): void => {
    const { label, done, effect } = VERBS[verb];
    const onConfirm = async (): Promise<Report> =>
      (await write(verb, { id })) ? `${done} job ${id}.` : { warning: 'Nothing changed.' };
    openDialog(
      <Dialog
        title={`${label} job ${id}?`}
        confirm={`${label} job`}
        isDangerous
        onConfirm={onConfirm}
      >
        <p class="muted">
          {effect} {job.orderingKey && 'The next job on its ordering key may then start.'}
        </p>
      </Dialog>,
    );
  };
  const onRetry = (): void =>
    void retry(job).then(toast, (error: Error) => toast({ error: error.message }));
  return (
    <>
      {canRetry(job) && (
        <Action kind="primary" onClick={onRetry}>
          {state === 'scheduled' ? 'Run now' : 'Retry'}
        </Action>
      )}
      {state === 'dead' && canRetry(job) && !settings.redacted && (
        <Action onClick={() => openDialog(<PayloadDialog job={job} />)}>Edit and retry</Action>
      )}
      {verbsFor(state)
        .filter((verb) => verb !== 'retry' && !isStopping(job))
        .map((verb) => (
          <Action key={verb} kind={kindOf(verb)} onClick={() => ask(verb)}>
            {VERBS[verb].label}
          </Action>
        ))}
    </>
  );
}

function PayloadDialog({ job }: { job: Job }): JSX.Element {
  const onConfirm = async ({ json }: Record<string, string>): Promise<Report> => {
    if (!(await write('setPayload', { id: job.id }, { json }))) throw new Error('The job is gone.');
    return retry(job).catch((error: Error) => ({
      warning: `The payload is saved. ${error.message}`,
    }));
  };
  return (
    <Dialog title={`Edit job ${job.id}`} confirm="Save and retry" onConfirm={onConfirm}>
      <p class="muted">The old payload is not kept. Steps that have finished do not run again.</p>
      <textarea
        name="json"
        aria-label="Payload"
        defaultValue={JSON.stringify(job.payload, null, 2)}
      />
    </Dialog>
  );
}
