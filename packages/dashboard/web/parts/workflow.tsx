import type { JSX } from 'preact';
import { afresh, type Job, read, write } from '../data/api.js';
import { count } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Action, Dialog, type Report, withObstacle } from './action.js';
import { NamedJobs } from './job-results.js';
import { Card, Facts, Table } from './layout.js';
import { JobLink, Json, Pill, Time } from './values.js';

const WAITS = {
  sleep: 'the end of a sleep',
  message: 'a message',
  children: 'its children',
  retry: 'another attempt at a step',
};

/** A job's waits, unread messages, children and compensations, each only if it has any. */
export function Workflow({ job }: { job: Job }): JSX.Element {
  return (
    <>
      {job.held && (
        <Card title="Held">
          <Facts
            of={{
              Stored: job.held.stored,
              Called: job.held.called,
              Since: <Time at={job.held.since} />,
            }}
          />
          <p class="card-note muted">{job.held.message}</p>
        </Card>
      )}
      {job.waitingFor.length > 0 && <Waits job={job} />}
      {job.children && <Children parent={job.id} counts={job.children} />}
      {job.children && (
        <NamedJobs
          title="Unfinished children"
          selection={{ parent: job.id, state: 'unfinished' }}
        />
      )}
      {job.compensation && <Compensation of={job.compensation} />}
      {job.unreadCount > 0 && <Unread job={job} />}
    </>
  );
}

function Unread({ job: { unreadCount, unreadMessages } }: { job: Job }): JSX.Element {
  const shown =
    unreadMessages.length < unreadCount ? `the oldest ${unreadMessages.length} of ` : '';
  return (
    <Card title="Unread messages" aside={shown + count(unreadCount)}>
      {unreadMessages.map(({ name, payload, sentAt, misfit }) => (
        <>
          <Facts
            of={{
              Name: name,
              Sent: <Time at={sentAt} />,
              State: (
                <Pill tone={misfit ? 'critical' : 'scheduled'}>
                  {misfit ? 'set aside' : 'unread'}
                </Pill>
              ),
              'It is never received, because': misfit,
            }}
          />
          {payload !== null && <Json value={payload} />}
        </>
      ))}
    </Card>
  );
}

function Waits({ job }: { job: Job }): JSX.Element {
  return (
    <Card title="Waiting">
      <Table columns={['For', 'Step', 'Until', '']}>
        {job.waitingFor.map(({ kind, step, names, until }) => (
          <tr key={step}>
            <td>{[WAITS[kind], names?.join(' or ')].filter(Boolean).join(': ')}</td>
            <td>{step}</td>
            <td>
              <Time at={until} />
            </td>
            <td>
              <div class="actions">
                {names?.map((name) => (
                  <Action key={name} dialog={<SendDialog job={job} step={step} name={name} />}>
                    {`Send ${name}`}
                  </Action>
                ))}
              </div>
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

const VERDICT = { looks: 10, everyMs: 200 };

/** The handler's schema may ask for more than the stored one, so this waits a moment for its verdict. */
async function misfitOf(id: string, name: string, step: string): Promise<string | undefined> {
  for (let look = 0; look < VERDICT.looks; look++) {
    await new Promise((resolve) => setTimeout(resolve, VERDICT.everyMs));
    const job = await afresh(() => read('job', { id })).catch(() => null);
    if (!job?.waitingFor.some((wait) => wait.step === step)) break;
    const misfit = job.unreadMessages.findLast((one) => one.name === name)?.misfit;
    if (misfit) return misfit;
  }
  return undefined;
}

function SendDialog({ job, step, name }: { job: Job; step: string; name: string }): JSX.Element {
  const { id } = job;
  const schema = useRead('messageSchema', { id, name }).data;
  const onConfirm = async ({ json, unchecked }: Record<string, string>): Promise<Report> => {
    await write('send', { id, name, step, isUnchecked: Boolean(unchecked) }, { json });
    const misfit = await misfitOf(id, name, step);
    if (misfit) throw new Error(`The job has set it aside, and goes on waiting. ${misfit}`);
    return withObstacle(`Sent “${name}” to job ${id}.`, job);
  };
  return (
    <Dialog title={`Send “${name}” to job ${id}`} confirm="Send" onConfirm={onConfirm}>
      <p class="muted">
        Its payload, as JSON. A message cannot be taken back.{' '}
        {schema ? 'It must fit this schema:' : schema === null && 'No schema is known for it.'}
      </p>
      {schema && <Json value={{ ...schema, $schema: undefined }} />}
      <textarea name="json" aria-label="Payload" />
      {schema && (
        <label class="muted check">
          <input type="checkbox" name="unchecked" /> The schema has changed since the job last ran:
          leave the check to its handler
        </label>
      )}
    </Dialog>
  );
}

function Children(props: { parent: string; counts: NonNullable<Job['children']> }): JSX.Element {
  const { parent, counts } = props;
  const { total, completed, dead, cancelled } = counts;
  const ended = completed + dead + cancelled;
  const listed = (jobs: number, state?: string): JSX.Element => (
    <a href={link('jobs', { parent, state })}>{count(jobs)}</a>
  );
  return (
    <Card
      title="Children"
      aside={<progress aria-label="Children ended" max={total} value={ended} />}
    >
      <Facts
        of={{
          All: listed(total),
          Unfinished: listed(total - ended, 'unfinished'),
          Completed: listed(completed, 'completed'),
          Dead: listed(dead, 'dead'),
          Cancelled: listed(cancelled, 'cancelled'),
        }}
      />
    </Card>
  );
}

function Compensation({ of }: { of: NonNullable<Job['compensation']> }): JSX.Element {
  const steps = of.steps.map(({ name, state }) => (
    <p key={name}>
      {name}{' '}
      <Pill tone={state === 'done' ? 'good' : 'warning'}>
        {state === 'done' ? 'undone' : 'not undone'}
      </Pill>
    </p>
  ));
  return (
    <Card title="Compensation" aside={<Pill tone={of.state} />}>
      <Facts
        of={{
          Steps: steps,
          'Run by': of.state !== 'completed' && <JobLink id={of.jobId} />,
          'Last error': of.error?.message,
        }}
      />
      <p class="card-note muted">
        A compensated job cannot be retried.{' '}
        {of.state === 'dead' && (
          <>
            To undo what is left, retry <JobLink id={of.jobId} />.
          </>
        )}
      </p>
    </Card>
  );
}
