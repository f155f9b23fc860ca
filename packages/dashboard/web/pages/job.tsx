import type { JSX } from 'preact';
import type { Job } from '../data/api.js';
import { duration } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { FlowGraph } from '../parts/flow-graph.js';
import { JobActions } from '../parts/job-actions.js';
import { Json } from '../parts/json.js';
import { Await, Card, Empty, Facts, Header } from '../parts/layout.js';
import { Timeline } from '../parts/timeline.js';
import { JobLink, Pill, QueueLink } from '../parts/values.js';
import type { PageProps } from './page.js';

export function JobPage({ route }: PageProps): JSX.Element {
  const { id = '' } = route.params;
  const job = useRead('job', { id });
  return (
    <>
      <Header title={`Job ${id}`} badge={job.data && <Pill tone={job.data.state} />}>
        {job.data && <JobActions job={job.data} />}
      </Header>
      <Await read={job}>
        {(data) =>
          data ? (
            <Details job={data} />
          ) : (
            <Card>
              <Empty icon="jobs" title="There is no such job">
                It may have been deleted, or have outlived its keepFor.
              </Empty>
            </Card>
          )
        }
      </Await>
    </>
  );
}

function Details({ job }: { job: Job }): JSX.Element {
  const { queue, group, startedAt, endedAt } = job;
  const meta = Object.keys(job.meta).length > 0 ? job.meta : null;
  const parts = { Progress: job.progress, Result: job.result, Meta: meta };
  const facts = {
    Queue: <QueueLink queue={queue} />,
    Attempt: job.maxAttempts ? `${job.attempt} of ${job.maxAttempts}` : job.attempt,
    Priority: job.priority,
    Group: group && <a href={link('jobs', { queue, group })}>{group}</a>,
    'Ordering key': job.orderingKey,
    'Ran for': startedAt && endedAt && duration(Date.parse(endedAt) - Date.parse(startedAt)),
    'Waits for':
      job.blockedBy.length > 0 &&
      job.blockedBy.slice(0, 10).map(({ id, name, state }) => (
        <p key={id}>
          <JobLink id={id} /> {name} <Pill tone={state} />
        </p>
      )),
  };
  return (
    <>
      <Card>
        <Facts of={facts} />
      </Card>
      {job.flowId && <FlowGraph id={job.flowId} current={job.id} />}
      <div class="columns">
        <Card title="Timeline">
          <Timeline job={job} />
        </Card>
        <div class="stack">
          <Card title="Payload">
            <Json value={job.payload} />
          </Card>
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
