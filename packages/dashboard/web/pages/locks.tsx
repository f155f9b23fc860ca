import type { JSX } from 'preact';
import { type Reply, settings } from '../data/api.js';
import { count } from '../data/format.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, Search, Table } from '../parts/layout.js';
import { Time } from '../parts/values.js';
import type { PageProps } from './page.js';

const MOST_LOCKS = 100;

export function Locks({ route: { params } }: PageProps): JSX.Element {
  const locks = useRead('locks', { prefix: params.text, limit: MOST_LOCKS }, 3000);
  return (
    <>
      <Header title="Locks" about="A lock is freed when its work ends, or its process does." />
      {!settings.redacted && (
        <Search page="locks" text={params.text} placeholder="The start of a key" />
      )}
      <Await read={locks}>
        {(all) => (
          <Card>
            {all.length === 0 ? (
              <Empty icon="locks" title={params.text ? 'No lock matches' : 'No lock is held'} />
            ) : (
              <Table
                columns={['Key', 'Held by', 'Since', '#Waiting', 'Next in line', 'Waits since']}
              >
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
            )}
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
