import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { dateTime } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, Table } from '../parts/layout.js';
import { QueueLink, Time } from '../parts/values.js';
import type { PageProps } from './page.js';

export function Schedules({ route }: PageProps): JSX.Element {
  const list = useRead('schedules', { after: route.params.after }, 5000);
  const after = list.data?.after;
  return (
    <>
      <Header title="Schedules" about="Each tick enqueues one job for the whole cluster." />
      <Await read={list}>
        {({ schedules }) => (
          <Card>
            {schedules.length === 0 ? (
              <Empty icon="schedules" title="No schedules">
                Add one with @JobSchedule or ScheduleService.upsert.
              </Empty>
            ) : (
              <Table columns={['Name', 'Queue', 'Cron', 'Payload', 'Last tick', 'Next tick']}>
                {schedules.map((schedule) => (
                  <Row key={schedule.name} schedule={schedule} />
                ))}
              </Table>
            )}
          </Card>
        )}
      </Await>
      {after && (
        <div class="actions">
          <a class="button" href={link('schedules', { after })}>
            Next page
          </a>
        </div>
      )}
    </>
  );
}

function Row({ schedule }: { schedule: Reply<'schedules'>['schedules'][number] }): JSX.Element {
  const { nextRunAt, error } = schedule;
  return (
    <tr>
      <td>
        <span class="name">{schedule.name}</span>
        <small class="muted">{schedule.declared ? 'declared in code' : 'made at run time'}</small>
      </td>
      <td>
        <QueueLink queue={schedule.queue} />
        {schedule.group && <small class="muted clip">{schedule.group}</small>}
      </td>
      <td>
        <code>{schedule.cron}</code>
        <small class="muted">{schedule.timeZone}</small>
      </td>
      <td class="wide">
        <code class="clip">{schedule.payload}</code>
      </td>
      <td>
        <Time at={schedule.lastRunAt} />
      </td>
      <td>
        {error ? <span class="bad message">{error}</span> : <Time at={nextRunAt} />}
        {nextRunAt && <small class="muted">{dateTime(new Date(nextRunAt))}</small>}
      </td>
    </tr>
  );
}
