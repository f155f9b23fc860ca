import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { count, duration } from '../data/format.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, Table } from '../parts/layout.js';
import { Pill, QueueLink, Time } from '../parts/values.js';

const LISTENER_TONES: Record<string, string> = { listening: 'good', disabled: 'cancelled' };

export function Processes(): JSX.Element {
  const processes = useRead('processes', {}, 3000);
  return (
    <>
      <Header title="Processes" about="Every process that holds a lease on this schema." />
      <Await read={processes}>
        {(all) => (
          <Card>
            {all.length === 0 ? (
              <Empty icon="processes" title="No process is running">
                Jobs wait until an app with their handler starts.
              </Empty>
            ) : (
              <Table
                columns={['Process', 'Listener', 'Queues', '#Running', '#Last heard', '#Started']}
              >
                {all.map((process) => (
                  <Row key={process.id} process={process} />
                ))}
              </Table>
            )}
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
