import type { JSX } from 'preact';
import type { Job } from '../data/api.js';
import { count, dateTime, duration } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { FlowGraph } from '../parts/flow-graph.js';
import { JobActions } from '../parts/job-actions.js';
import { Await, Card, Empty, Facts, Header, type PageProps } from '../parts/layout.js';
import { Timeline } from '../parts/timeline.js';
import { JobLink, JobState, Json, Pill, QueueLink, Time } from '../parts/values.js';
import { Workflow } from '../parts/workflow.js';

export function JobPage({ route }: PageProps): JSX.Element {
  const { id = '' } = route.params;
  const job = useRead('job', { id });
  return (
    <>
      <Header title={`Job ${id}`} badge={job.data && <JobState job={job.data} />}>
        {job.data && <JobActions job={job.data} />}
      </Header>
      <Await read={job}>{(data) => (data ? <Details job={data} /> : <Gone id={id} />)}</Await>
    </>
  );
}

/** A job that undoes another's steps is not kept once it has completed. */
function Gone({ id }: { id: string }): JSX.Element {
  const undone = useRead('undone', { id });
  return (
    <Await read={undone}>
      {(job) => (
        <Card>
          {job?.compensation?.state === 'completed' ? (
            <Empty icon="check" title="The undo is done">
              It has undone the steps of <JobLink id={job.id} />.
            </Empty>
          ) : (
            <Empty icon="jobs" title="There is no such job">
              It may have been deleted, or have outlived its keepFor.
            </Empty>
          )}
        </Card>
      )}
    </Await>
  );
}

const MOST_BLOCKERS = 10;
/** How many lines of a log are kept. */
const MOST_LINES = 500;

function Details({ job }: { job: Job }): JSX.Element {
  const { queue, kind, group, startedAt, endedAt } = job;
  const meta = Object.keys(job.meta).length > 0 ? job.meta : null;
  const parts = { Progress: job.progress, Result: job.result, Meta: meta };
  const blockers = job.blockedBy.toSorted(
    (a, b) => Number(b.state === 'dead') - Number(a.state === 'dead'),
  );
  const lastError = job.state === 'dead' && job.errors.at(-1);
  const errorOf = lastError && `${job.id}@${Date.parse(lastError.at)}`;
  const facts = {
    Queue: <QueueLink queue={queue} />,
    Kind: kind && <a href={link('jobs', { queue, kind })}>{kind}</a>,
    Deadline: job.deadline && <Time at={job.deadline} />,
    Attempt: job.maxAttempts ? `${job.attempt} of ${job.maxAttempts}` : job.attempt,
    Priority: job.priority,
    Group: group && <a href={link('jobs', { queue, group })}>{group}</a>,
    Key: job.key,
    Tags: job.tags.length > 0 && (
      <div class="chips">
        {job.tags.map((tag) => (
          <a key={tag} href={link('jobs', { tag })}>
            {tag}
          </a>
        ))}
      </div>
    ),
    Parent: job.parentId && <JobLink id={job.parentId} />,
    'Undoes the steps of': job.compensatesId && <JobLink id={job.compensatesId} />,
    Cause: errorOf && (
      <a href={link('jobs', { queue, state: 'dead', errorOf })}>Dead jobs like this one</a>
    ),
    'Ordering key': job.orderingKey,
    'Ran for': startedAt && endedAt && duration(Date.parse(endedAt) - Date.parse(startedAt)),
    'Waits for':
      job.blockedBy.length > 0 &&
      blockers.slice(0, MOST_BLOCKERS).map(({ id, name, state }) => (
        <p key={id}>
          <JobLink id={id} /> {name} <Pill tone={state} />
        </p>
      )),
    'And for': blockers.length > MOST_BLOCKERS && `${count(blockers.length - MOST_BLOCKERS)} more`,
  };
  return (
    <>
      <Card>
        <Facts of={facts} />
      </Card>
      <Workflow job={job} />
      {job.flowId && <FlowGraph id={job.flowId} current={job.id} />}
      <div class="columns">
        <Card title="Timeline">
          <Timeline job={job} />
        </Card>
        <div class="stack">
          <Card title="Payload">
            <Json value={job.payload} />
          </Card>
          {job.log.length > 0 && <Log log={job.log} />}
          {Object.entries(parts).map(
            ([title, value]) =>
              value !== null && (
                <Card key={title} title={title}>
                  <Json value={value} />
                </Card>
              ),
          )}
        </div>
      </div>
    </>
  );
}

function Log({ log }: Pick<Job, 'log'>): JSX.Element {
  const note = log.length >= MOST_LINES && `only the last ${MOST_LINES} lines are kept`;
  return (
    <Card title="Log" aside={note}>
      <pre class="json" tabIndex={0}>
        {log.map(({ attempt, at, message }) => (
          <div>
            <time dateTime={at} title={`${dateTime(new Date(at))}, attempt ${attempt}`}>
              {new Date(at).toLocaleTimeString()}
            </time>{' '}
            <span class="key">{message}</span>
          </div>
        ))}
      </pre>
    </Card>
  );
}
