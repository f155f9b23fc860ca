import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { refreshAll, settings } from '../data/api.js';
import { fullPage } from '../data/long-reads.js';
import { go, link, type Params } from '../data/route.js';
import { useLoad } from '../data/use-read.js';
import { BulkActions, ChosenActions } from '../parts/job-actions.js';
import { JobResults, NamedJobs } from '../parts/job-results.js';
import { Await, Choices, Header, type PageProps } from '../parts/layout.js';
import { QueueSelect } from '../parts/queue-summary.js';

const UNFINISHED = ['waiting', 'ready', 'running', 'scheduled', 'blocked', 'held'];
const STATES = [...UNFINISHED, 'completed', 'dead', 'cancelled'];
const FILTERS = [
  'queue',
  'state',
  'kind',
  'group',
  'tag',
  'key',
  'parent',
  'text',
  'errorOf',
  'match',
];

/** State that belongs to one address, and starts afresh at another. */
function useStateAt<T>(address: string, initial: T): [T, (value: T) => void] {
  const [state, setState] = useState({ address, value: initial });
  if (state.address !== address) setState({ address, value: initial });
  return [
    state.address === address ? state.value : initial,
    (value) => setState({ address, value }),
  ];
}

/** Why the matches cannot be acted on all at once, if they cannot. */
function obstacleTo({ queue, tag, state, text }: Params): string | undefined {
  if (text && settings.redacted)
    return 'With redaction on, a search cannot select jobs. Tick rows instead.';
  if (!state || !(queue || tag))
    return 'To act on every match, choose a state, and a queue or a tag.';
  return undefined;
}

export function Jobs({ route, queues }: PageProps): JSX.Element {
  const selection: Params = Object.fromEntries(
    FILTERS.map((name) => [name, route.params[name] || undefined]),
  );
  const { cursor } = route.params;
  const input = { ...selection, cursor };
  const address = link('jobs', input);
  const page = useLoad(address, fullPage(input), 3000);
  const [typed, setTyped] = useStateAt<Params>(address, {});
  const [ticked, setTicked] = useStateAt<string[]>(address, []);

  // Every link and choice carries what is typed, so that the boxes and the list cannot part.
  const wanted = { ...selection };
  for (const [name, value] of Object.entries(typed)) wanted[name] = value?.trim();
  const isApplied = link('jobs', wanted) === link('jobs', selection);
  const obstacle = isApplied ? obstacleTo(selection) : 'Press Search to apply what you have typed.';
  const first = page.data?.jobs[0];
  const chosen = page.data?.jobs.filter((job) => ticked.includes(job.id)) ?? [];
  const { state, errorOf, match, parent, key, text } = selection;
  const jobId = /^#?(\d+)$/.exec(selection.text ?? '')?.[1];

  const onSubmit = (event: Event): void => {
    event.preventDefault();
    if (link('jobs', wanted) === address) refreshAll();
    else go('jobs', wanted);
  };
  const box = (name: string, label: string, placeholder = label): JSX.Element => (
    <input
      type={(name === 'text' ? 'search' : 'text') as 'text'}
      aria-label={label}
      placeholder={placeholder}
      value={typed[name] ?? selection[name] ?? ''}
      onInput={(event) => setTyped({ ...typed, [name]: event.currentTarget.value })}
    />
  );
  const change = (label: string, to: Params): JSX.Element => (
    <a class="button" href={link('jobs', { ...wanted, ...to })}>
      {label}
    </a>
  );

  return (
    <>
      <Header title="Jobs">
        {chosen.length > 0 && <ChosenActions jobs={chosen} />}
        {chosen.length === 0 &&
          first &&
          !settings.readOnly &&
          (obstacle ? (
            <span class="muted">{obstacle}</span>
          ) : (
            <BulkActions selection={selection} error={errorOf && first.error} />
          ))}
      </Header>
      <form class="filters" role="search" onSubmit={onSubmit}>
        <QueueSelect
          queues={queues.data ?? []}
          value={selection.queue}
          onChange={(queue) => go('jobs', { ...wanted, queue })}
        />
        {box('kind', 'Kind')}
        {box('group', 'Group')}
        {!settings.redacted && box('tag', 'Tag')}
        {box(
          'text',
          'Search',
          `Search by id, ${settings.redacted ? '' : 'key, tag, '}payload, meta or error`,
        )}
        <button>Search</button>
      </form>
      <div class="section-header">
        <Choices
          label="State"
          choices={[undefined, ...STATES].map((one) => [
            one ?? 'all',
            link('jobs', { ...wanted, state: one }),
            one === state,
          ])}
        />
        <div class="actions">
          {jobId && (
            <a class="button" href={link('job', { id: jobId })}>
              Open job {jobId}
            </a>
          )}
          {key && change(`Key ${key} ✕`, { key: undefined })}
          {state === 'unfinished' && change('Unfinished ✕', { state: undefined })}
          {parent && change(`Children of #${parent} ✕`, { parent: undefined })}
          {errorOf &&
            (match
              ? change('Show similar messages too', { match: undefined })
              : change('Only this exact message', { match: 'exact' }))}
          {errorOf && change('One error only ✕', { errorOf: undefined, match: undefined })}
        </div>
      </div>
      {text &&
        !cursor &&
        !settings.redacted &&
        ['key', 'tag'].map((name) => (
          <NamedJobs
            title={`Jobs with this ${name}`}
            selection={{ ...selection, text: undefined, [name]: text }}
          />
        ))}
      <Await read={page}>
        {(data) => (
          <JobResults
            page={data}
            isSearching={Boolean(page.isPartial)}
            selection={selection}
            cursor={cursor}
            ticked={ticked}
            onTick={setTicked}
          />
        )}
      </Await>
    </>
  );
}
