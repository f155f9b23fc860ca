import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { afresh, read, type Reply } from '../data/api.js';
import { bytes, compact, count, duration, sum } from '../data/format.js';
import { type Loaded, useRead } from '../data/use-read.js';
import { Await, Card, Empty, Facts, Header, Table } from '../parts/layout.js';
import { JobLink, Pill, Time } from '../parts/values.js';

type Report = Reply<'health'>;

export function Health(): JSX.Element {
  const report = useRead('health', {}, 10_000);
  const level = report.data?.level;
  return (
    <>
      <Header
        title="Database"
        about="What slows a queue down over time, and what to do about it."
        badge={level && <Pill tone={level === 'ok' ? 'good' : level}>{level}</Pill>}
      />
      <Await read={report}>
        {(data) => (
          <>
            <Findings findings={data.findings} />
            <Card>
              <Facts
                of={{
                  'Transaction id age': compact(data.transactionIdAge),
                  'Notification queue': `${(data.notificationQueueUsage * 100).toFixed(1)}% full`,
                  Autovacuum: data.autovacuum ? 'on' : 'off',
                  Maintenance: data.maintainer ? 'running' : 'not running',
                }}
              />
            </Card>
            <Check />
            {data.openTransactions.length > 0 && <Transactions open={data.openTransactions} />}
            {data.tables && <Tables tables={data.tables} />}
          </>
        )}
      </Await>
    </>
  );
}

function Findings({ findings }: Pick<Report, 'findings'>): JSX.Element {
  return (
    <Card>
      {findings.length === 0 && <Empty icon="check" title="Nothing needs attention" />}
      <ul class="groups">
        {findings.map(({ level, message, advice }) => (
          <li>
            <Pill tone={level} />
            <div>
              <strong>{message}</strong>
              <p class="muted">{advice}</p>
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );
}

/** It reads every job, so it runs only when asked. */
function Check(): JSX.Element {
  const [checked, setChecked] = useState<Loaded<Reply<'check'>>>();
  const run = async (): Promise<void> => {
    setChecked({});
    setChecked(
      await afresh(() => read('check', {})).then(
        (data) => ({ data }),
        (error: Error) => ({ error: `${error.message} “npx pg-queue doctor” waits for longer.` }),
      ),
    );
  };
  const button = (
    <button type="button" onClick={() => void run()}>
      Check now
    </button>
  );
  return (
    <Card title="Stored jobs" aside={button}>
      {!checked && <p class="card-note muted">The check reads every job, and changes nothing.</p>}
      {checked && <Await read={checked}>{brokenInvariants}</Await>}
    </Card>
  );
}

function brokenInvariants(broken: Reply<'check'>): JSX.Element {
  if (broken.length === 0) return <Empty icon="check" title="The stored jobs are consistent" />;
  return (
    <ul class="groups">
      {broken.map(({ invariant, cases, examples, advice }) => (
        <li>
          <span class="count" data-tone="dead">
            {count(cases)}
          </span>
          <div>
            <strong>The invariant {invariant} is broken.</strong>
            {examples.map(({ jobId, detail }) => (
              <p>
                {jobId && <JobLink id={jobId} />} {detail}
              </p>
            ))}
            <p class="muted">{advice}</p>
          </div>
        </li>
      ))}
    </ul>
  );
}

function Transactions({ open }: { open: Report['openTransactions'] }): JSX.Element {
  return (
    <Card title="Oldest open transactions">
      <Table columns={['Pid', 'Application', 'State', '#Open for']}>
        {open.map(({ pid, name, state, openMs }) => (
          <tr key={pid}>
            <td>{pid}</td>
            <td>{name || '–'}</td>
            <td>{state ?? 'hidden from this role'}</td>
            <td class="number">{openMs === null ? '–' : duration(openMs)}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function Tables({ tables }: { tables: NonNullable<Report['tables']> }): JSX.Element {
  return (
    <Card title="Tables">
      <Table columns={['Table', '#Live rows', '#Dead rows', '#Size', '#Indexes', '#Last vacuum']}>
        {tables
          .toSorted((a, b) => b.bytes - a.bytes)
          .map((table) => (
            <tr key={table.name}>
              <td>
                <code>{table.name}</code>
              </td>
              <td class="number">{count(table.liveRows)}</td>
              <td class="number">{count(table.deadRows)}</td>
              <td class="number">{bytes(table.bytes + table.toastBytes)}</td>
              <td class="number">{bytes(sum(table.indexes, (index) => index.bytes))}</td>
              <td class="number muted">
                <Time at={table.lastVacuumAt} />
              </td>
            </tr>
          ))}
      </Table>
    </Card>
  );
}
