import type { JSX } from 'preact';
import { read, refreshAll, type Reply, settings } from '../data/api.js';
import { go, link, type Params } from '../data/route.js';
import { useLoad } from '../data/use-read.js';
import { BulkActions } from '../parts/job-actions.js';
import { Await, Card, Choices, Empty, Header, Table } from '../parts/layout.js';
import { QueueSelect } from '../parts/queue-summary.js';
import { JobLink, Pill, QueueLink, Time } from '../parts/values.js';
import type { PageProps } from './page.js';

type Page = Reply<'jobs'>;

const STATES = ['ready', 'running', 'scheduled', 'blocked', 'completed', 'dead', 'cancelled'];
/** Each request searches for a bounded time. This many are made before asking whether to go on. */
const SEARCH_REQUESTS = 20;

async function firstMatches(input: Params, signal: AbortSignal): Promise<Page> {
  let page = await read('jobs', input, signal);
  for (let made = 1; made < SEARCH_REQUESTS && page.cursor && page.jobs.length === 0; made++) {
    page = await read('jobs', { ...input, cursor: page.cursor }, signal);
  }
  return page;
}

export function Jobs({ route, queues }: PageProps): JSX.Element {
  const { queue, state, group, text, errorOf, cursor } = route.params;
  const selection = { queue, state, group, text, errorOf };
  const input = { ...selection, cursor };
  // A search can be costly, so it is not repeated unasked.
  const everyMs = text || group || errorOf || cursor ? null : 3000;
  const page = useLoad(JSON.stringify(input), (signal) => firstMatches(input, signal), everyMs);
  const first = page.data?.jobs[0];
  const canSelect = queue && state && !(text && settings.redacted);

  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Params;
    const next = { ...selection, ...fields };
    if (link('jobs', next) === link('jobs', input)) refreshAll();
    else go('jobs', next);
  };

  return (
    <>
      <Header title="Jobs">
        {first && canSelect && <BulkActions selection={selection} error={errorOf && first.error} />}
      </Header>
      <form class="filters" role="search" onSubmit={onSubmit}>
        <QueueSelect
          queues={queues.data ?? []}
          value={queue}
          onChange={(name) => go('jobs', { ...selection, queue: name })}
        />
        <input
          name="group"
          aria-label="Group"
          placeholder="Group"
          key={`g${group}`}
          defaultValue={group}
        />
        <input
          name="text"
          type="search"
          aria-label="Search"
          placeholder="Search by id, payload, meta or error"
          key={`t${text}`}
          defaultValue={text}
        />
        <button>Search</button>
      </form>
      <div class="section-header">
        <Choices
          label="State"
          choices={[undefined, ...STATES].map((one) => [
            one ?? 'all',
            link('jobs', { ...selection, state: one }),
            one === state,
          ])}
        />
        {text && /^\d+$/.test(text) && (
          <a class="button" href={link('job', { id: text })}>
            Open job {text}
          </a>
        )}
        {errorOf && (
          <a class="button" href={link('jobs', { ...selection, errorOf: undefined })}>
            One error only ✕
          </a>
        )}
      </div>
      <Await read={page}>
        {(data) => <Results page={data} selection={selection} cursor={cursor} />}
      </Await>
    </>
  );
}

function Results(props: { page: Page; selection: Params; cursor?: string }): JSX.Element {
  const { jobs, cursor: next } = props.page;
  return (
    <>
      <Card>
        {jobs.length === 0 ? (
          <Empty icon="jobs" title={next ? 'No match so far' : 'No jobs match'}>
            {next ? 'There are more jobs to search.' : 'Finished jobs stay only for their keepFor.'}
          </Empty>
        ) : (
          <Table columns={['Job', 'State', 'Queue', 'Payload', '#Attempt', '#When']}>
            {jobs.map((job) => (
              <Row key={job.id} job={job} />
            ))}
          </Table>
        )}
      </Card>
      <div class="actions">
        {props.cursor && (
          <a class="button" href={link('jobs', props.selection)}>
            First page
          </a>
        )}
        {next && (
          <a class="button" href={link('jobs', { ...props.selection, cursor: next })}>
            {jobs.length > 0 ? 'Next page' : 'Keep searching'}
          </a>
        )}
      </div>
    </>
  );
}

function Row({ job }: { job: Page['jobs'][number] }): JSX.Element {
  return (
    <tr>
      <td>
        <JobLink id={job.id} />
      </td>
      <td>
        <Pill tone={job.state} />
      </td>
      <td>
        <QueueLink queue={job.queue} />
        {job.group && <small class="muted clip">{job.group}</small>}
      </td>
      <td class="wide">
        <code class="clip">{job.preview}</code>
        {job.error && job.state !== 'completed' && <small class="bad clip">{job.error}</small>}
      </td>
      <td class="number">
        {job.attempt}
        {job.maxAttempts && <span class="muted"> / {job.maxAttempts}</span>}
      </td>
      <td class="number muted">
        <Time at={job.endedAt ?? (job.state === 'running' ? job.startedAt : job.runAt)} />
      </td>
    </tr>
  );
}
