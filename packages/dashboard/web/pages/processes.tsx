import type { JSX } from 'preact';
import { type Reply, settings } from '../data/api.js';
import { count, duration } from '../data/format.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, type PageProps, Search, Table } from '../parts/layout.js';
import { Pill, QueueLink, Time } from '../parts/values.js';

const COLUMNS = ['Process', 'Listener', 'Queues', '#Running', '#Last heard', '#Started'];
const NONE = (
  <Empty icon="processes" title="No process is running">
    Jobs wait until an app with their handler starts.
  </Empty>
);
const LISTENER_TONES: Record<string, string> = { listening: 'good', disabled: 'cancelled' };

export function Processes(): JSX.Element {
  const processes = useRead('processes', {}, 3000);
  return (
    <>
      <Header title="Processes" about="Every process that holds a lease on this schema." />
      <Await read={processes}>
        {(all) => (
          <Card>
            <Table columns={COLUMNS} empty={NONE}>
              {all.map((process) => (
                <Row key={process.id} process={process} />
              ))}
            </Table>
          </Card>
        )}
      </Await>
    </>
  );
}

function Row({ process }: { process: Reply<'processes'>[number] }): JSX.Element {
  const { listener, queues, silentMs, leaseMs } = process;
  return (
    <tr>
      <td>
        <span class="name">{process.host}</span>
        <small class="muted">pid {process.pid}</small>
      </td>
      <td>
        <Pill tone={LISTENER_TONES[listener ?? ''] ?? 'warning'}>{listener ?? 'starting'}</Pill>
      </td>
      <td class="wide">
        <div class="chips">
          {queues.map((queue) => (
            <QueueLink key={queue} queue={queue} />
          ))}
          {queues.length === 0 && <span class="muted">only enqueues</span>}
        </div>
      </td>
      <td class="number">{count(process.running)}</td>
      <td class={silentMs > leaseMs / 2 ? 'number bad' : 'number'}>{duration(silentMs)} ago</td>
      <td class="number muted">
        <Time at={process.startedAt} />
      </td>
    </tr>
  );
}

const MOST_LOCKS = 100;
const LOCK_COLUMNS = ['Key', 'Held by', 'Since', '#Waiting', 'Next in line', 'Waits since'];

export function Locks({ route: { params } }: PageProps): JSX.Element {
  const locks = useRead('locks', { prefix: params.text, limit: MOST_LOCKS }, 3000);
  const none = <Empty icon="locks" title={params.text ? 'No lock matches' : 'No lock is held'} />;
  return (
    <>
      <Header title="Locks" about="A lock is freed when its work ends, or its process does." />
      {!settings.redacted && (
        <Search page="locks" text={params.text} placeholder="The start of a key" />
      )}
      <Await read={locks}>
        {(all) => (
          <Card>
            <Table columns={LOCK_COLUMNS} empty={none}>
              {all.map(({ key, holder, waiting, waiters }) => (
                <tr key={holder.token}>
                  <td class="wide">
                    <span class="name">{key}</span>
                  </td>
                  <Requester of={holder} />
                  <td class="number">{count(waiting)}</td>
                  <Requester of={waiters[0]} />
                </tr>
              ))}
            </Table>
            {all.length === MOST_LOCKS && (
              <p class="card-note muted">These are the first {MOST_LOCKS}, by key.</p>
            )}
          </Card>
        )}
      </Await>
    </>
  );
}

function Requester({ of }: { of?: Reply<'locks'>[number]['holder'] }): JSX.Element {
  return (
    <>
      <td>
        {of?.host}
        {of && <small class="muted">pid {of.pid}</small>}
      </td>
      <td>
        <Time at={of?.since ?? null} />
      </td>
    </>
  );
}
