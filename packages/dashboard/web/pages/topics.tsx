import type { JSX } from 'preact';
import { jobCount } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, Table } from '../parts/layout.js';
import { Pill, QueueLink, Time } from '../parts/values.js';

export function Topics(): JSX.Element {
  const subscriptions = useRead('subscriptions', {}, 5000);
  return (
    <>
      <Header title="Topics" about="Each subscriber’s backlog is all that waits in its queue." />
      <Await read={subscriptions}>
        {(all) => (
          <Card>
            {all.length === 0 ? (
              <Empty icon="topics" title="No subscriptions">
                Add one with @JobSubscription.
              </Empty>
            ) : (
              <Table columns={['Topic', 'Subscriber', 'Status', '#Backlog', '#Subscribed']}>
                {all.map(({ topic, queue, live, backlog, createdAt }) => (
                  <tr key={`${topic} ${queue}`}>
                    <td>
                      <span class="name" title={topic}>
                        {topic}
                      </span>
                    </td>
                    <td>
                      <QueueLink queue={queue} />
                    </td>
                    <td>
                      <Pill tone={live ? 'good' : 'critical'}>
                        {live ? 'has a worker' : 'no worker'}
                      </Pill>
                    </td>
                    <td class="number">
                      <a href={link('jobs', { queue, state: 'waiting' })}>{jobCount(backlog)}</a>
                    </td>
                    <td class="number muted">
                      <Time at={createdAt} />
                    </td>
                  </tr>
                ))}
              </Table>
            )}
          </Card>
        )}
      </Await>
    </>
  );
}
