import type { JSX } from 'preact';
import { isStopping, type Job, settings, write } from '../data/api.js';
import { Action, report, withObstacle } from './action.js';
import { ChosenDialog } from './bulk-actions.js';
import { Dialog, openDialog, type Report } from './overlays.js';
import { kindOf, VERBS, verbsFor } from './verbs.js';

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
  const sleeps = job.waitingFor.filter(({ kind }) => kind === 'sleep');
  const isReadable =
    !settings.redacted && !JSON.stringify(job.payload).includes('pg-queue:encoded:\\u001f');
  const onRetry = (): void =>
    sleeps.length === 0
      ? report(retry(job))
      : openDialog(
          <Dialog
            title={`Run job ${job.id} now?`}
            confirm="End the sleep"
            isDangerous
            onConfirm={() => retry(job)}
          >
            <p class="notice">
              If it is waiting out the sleep “{sleeps[0]!.step}”, that ends early, and all that
              comes after it runs now.
            </p>
          </Dialog>,
        );
  return (
    <>
      {canRetry(job) && (
        <Action kind="primary" onClick={onRetry}>
          {state === 'scheduled' ? 'Run now' : 'Retry'}
        </Action>
      )}
      {state === 'dead' && canRetry(job) && isReadable && (
        <Action onClick={() => openDialog(<PayloadDialog job={job} />)}>Edit and retry</Action>
      )}
      {verbsFor(state)
        .filter((verb) => verb !== 'retry' && !isStopping(job))
        .map((verb) => (
          <Action
            key={verb}
            kind={kindOf(verb)}
            onClick={() => openDialog(<ChosenDialog verb={verb} jobs={[job]} />)}
          >
            {VERBS[verb].label}
          </Action>
        ))}
    </>
  );
}

function PayloadDialog({ job }: { job: Job }): JSX.Element {
  return (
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
}
