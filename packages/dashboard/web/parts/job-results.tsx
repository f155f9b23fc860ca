import type { ComponentChildren, JSX } from 'preact';
import { type JobRow, settings } from '../data/api.js';
import type { JobList } from '../data/long-reads.js';
import { link, type Params } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Card, Empty, Table } from './layout.js';
import { Clipped, JobLink, JobState, QueueCell, Time } from './values.js';

const COLUMNS = ['Job', 'State', 'Queue', 'Payload', '#Attempt', '#When'];
const MOST_NAMED = 5;

interface Props {
  page: JobList;
  isSearching: boolean;
  selection: Params;
  cursor?: string;
  ticked: string[];
  onTick(ids: string[]): void;
}

/** One page of jobs, and the links to the others. */
export function JobResults(props: Props): JSX.Element {
  const { page, isSearching, selection, cursor, ticked, onTick } = props;
  const { jobs, cursor: next } = page;
  const toggle = (id: string): void =>
    onTick(ticked.includes(id) ? ticked.filter((one) => one !== id) : [...ticked, id]);
  return (
    <>
      {isSearching && <p class="notice">Still searching…</p>}
      <Card>
        <Table columns={COLUMNS} empty={<NoJobs {...props} />}>
          {jobs.map((job) => (
            <Row key={job.id} job={job}>
              {!settings.readOnly && (
                <input
                  type="checkbox"
                  aria-label={`Choose job ${job.id}`}
                  checked={ticked.includes(job.id)}
                  onChange={() => toggle(job.id)}
                />
              )}
            </Row>
          ))}
        </Table>
      </Card>
      <div class="actions">
        {cursor && (
          <a class="button" href={link('jobs', selection)}>
            First page
          </a>
        )}
        {next && !isSearching && (
          <a class="button" href={link('jobs', { ...selection, cursor: next })}>
            {jobs.length >= 50 ? 'Next page' : 'Keep searching'}
          </a>
        )}
      </div>
    </>
  );
}

/** The first few jobs of a selection, if it has any, and a link to them all. */
export function NamedJobs(props: { title: string; selection: Params }): ComponentChildren {
  const { title, selection } = props;
  const jobs = useRead('jobs', selection, 3000).data?.jobs ?? [];
  return (
    jobs.length > 0 && (
      <Card
        title={title}
        aside={
          <a class="button" href={link('jobs', selection)}>
            List them all
          </a>
        }
      >
        <Table columns={COLUMNS}>
          {jobs.slice(0, MOST_NAMED).map((job) => (
            <Row key={job.id} job={job} />
          ))}
        </Table>
      </Card>
    )
  );
}

function NoJobs({ page, cursor, selection }: Props): JSX.Element {
  if (page.isGone) {
    return (
      <Empty icon="jobs" title="The job that stood for this error is gone">
        Any others are under <a href={link('dead')}>Dead jobs</a>.
      </Empty>
    );
  }
  const none = `No ${cursor ? 'more ' : ''}jobs ${selection.text ? 'contain this text' : 'match'}`;
  return (
    <Empty icon="jobs" title={page.cursor ? 'No match so far' : none}>
      {page.cursor
        ? 'There are more jobs to search.'
        : 'Finished jobs stay only for their keepFor.'}
    </Empty>
  );
}

function Row({ job, children }: { job: JobRow; children?: ComponentChildren }): JSX.Element {
  return (
    <tr>
      <td>
        {children}
        <JobLink id={job.id} />
      </td>
      <td>
        <JobState job={job} />
        <Clipped text={job.compensatesId && `undoes #${job.compensatesId}`} />
      </td>
      <QueueCell {...job} />
      <td class="wide">
        <code class="clip" title={job.preview}>
          {job.preview}
        </code>
        {job.state !== 'completed' && <Clipped text={job.error} tone="bad" />}
      </td>
      <td class="number">
        {job.attempt}
        {job.maxAttempts && <span class="muted"> / {job.maxAttempts}</span>}
      </td>
      <td class="number muted">
        <Time at={job.endedAt ?? (job.state === 'running' ? job.startedAt : job.runAt)} />
        {job.deadline && !job.endedAt && (
          <small>
            deadline <Time at={job.deadline} />
          </small>
        )}
      </td>
    </tr>
  );
}
