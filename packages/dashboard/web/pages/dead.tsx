import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { count } from '../data/format.js';
import { allDeadGroups } from '../data/long-reads.js';
import { go, link } from '../data/route.js';
import { useLoad } from '../data/use-read.js';
import { BulkActions } from '../parts/job-actions.js';
import { Await, Card, Empty, Header, type PageProps } from '../parts/layout.js';
import { QueueSelect } from '../parts/queue-summary.js';
import { QueueLink, Time } from '../parts/values.js';

export function Dead({ route, queues }: PageProps): JSX.Element {
  const { queue } = route.params;
  const dead = useLoad(queue ?? '', allDeadGroups(queue), 5000);
  return (
    <>
      <Header
        title="Dead jobs"
        about="Jobs that will not be tried again, grouped by their last error."
      >
        <QueueSelect
          queues={queues.data ?? []}
          value={queue}
          onChange={(name) => go('dead', { queue: name })}
        />
        {queue && dead.data?.groups[0] && <BulkActions selection={{ queue, state: 'dead' }} />}
      </Header>
      <Await read={dead}>
        {({ groups, complete }) => (
          <>
            <Card>
              {groups.length === 0 && complete && <Empty icon="check" title="No dead jobs" />}
              <ul class="groups">
                {groups.map((group) => (
                  <Group key={group.sampleId} group={group} complete={complete} />
                ))}
              </ul>
            </Card>
            {!complete && (
              <p class="muted">
                {dead.isPartial
                  ? 'Still counting…'
                  : 'There are more dead jobs than these groups hold. An action reaches every match.'}{' '}
                <a href={link('jobs', { queue, state: 'dead' })}>List every dead job</a>
              </p>
            )}
          </>
        )}
      </Await>
    </>
  );
}

function Group(props: { group: Reply<'dead'>['groups'][number]; complete: boolean }): JSX.Element {
  const { queue, message, code, cause, encoded, sampleId, sampleAt, firstAt, lastAt } = props.group;
  const detail = [code, cause].filter(Boolean).join(' · ');
  const selection = {
    queue,
    state: 'dead',
    ...(!encoded && { errorOf: `${sampleId}@${sampleAt}` }),
  };
  return (
    <li>
      <span class="count" data-tone="dead">
        {count(props.group.count)}
        {!props.complete && '+'}
      </span>
      <div>
        <a class="message" href={link('jobs', selection)}>
          {message || 'No message'}
        </a>
        {detail && <p class="message muted">{detail}</p>}
        <p class="muted">
          {props.group.varies && 'and others like it · '}
          <QueueLink queue={queue} /> · last <Time at={lastAt} /> · first <Time at={firstAt} /> ·{' '}
          <a href={link('job', { id: sampleId })}>newest job</a>
          {props.group.varies && (
            <>
              {' · '}
              <a href={link('jobs', { ...selection, match: 'exact' })}>this exact message</a>
            </>
          )}
        </p>
      </div>
      <div class="actions">
        {!encoded && (
          <BulkActions
            selection={selection}
            error={[message, detail].filter(Boolean).join(' · ')}
          />
        )}
      </div>
    </li>
  );
}
