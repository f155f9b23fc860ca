import type { ClientBase, Connection, Query, QueryConfig } from 'pg';
import { type Logger, warnOnce } from '../logger.js';
import type { SqlValue } from './executor.js';
import { RAW_TEXT, scalarQuery, type TextRow } from './scalar-query.js';

export interface LastReply {
  value: string | null;
  /** Set if the statement succeeded and the commit did not. */
  commitError?: Error;
}

/**
 * Sends a transaction's last statement, which gives one row, and its COMMIT in one round trip. If the
 * statement fails, Postgres skips the COMMIT and this rejects. Values stay out of the SQL text.
 */
export async function queryAndCommit(
  client: ClientBase,
  text: string,
  values: readonly SqlValue[] = [],
  logger: Logger,
): Promise<LastReply> {
  const reply = await sendWithCommit(client, text, values);
  if (reply.commitError || client.getTransactionStatus() === 'I') return reply;
  warnOnce(
    logger,
    'This version of pg does not let a COMMIT go with the statement before it. completeWith and ' +
      'transactional steps still commit, with one more round trip.',
  );
  return client.query('COMMIT').then(
    () => reply,
    (commitError: Error) => ({ ...reply, commitError }),
  );
}

async function sendWithCommit(
  client: ClientBase,
  text: string,
  values: readonly SqlValue[],
): Promise<LastReply> {
  // The pool may be of another copy of pg than ours, and a query of one version fails on another.
  const { Query: OwnQuery } = client.constructor as { Query?: typeof Query };
  if (!OwnQuery) return { value: await scalarQuery(client, text, values) };
  return new Promise((resolve, reject) => {
    let row: TextRow | undefined;
    const config = { text, values: [...values], rowMode: 'array', types: RAW_TEXT } as QueryConfig;
    const query = new OwnQuery<TextRow>(config, (error) => {
      if (row) resolve({ value: row[0] ?? null, commitError: error ?? undefined });
      else reject(error ?? new Error('The last statement of a transaction gave no row.'));
    });
    query.on('row', (first) => (row = first));
    const submit = query.submit.bind(query);
    query.submit = (connection) => submit(committingAfterExecute(connection));
    client.query(query);
  });
}

/** pg writes a query's messages through this, so the COMMIT lands before the query's closing Sync. */
function committingAfterExecute(connection: Connection): Connection {
  const execute: Connection['execute'] = (...args) => {
    connection.execute(...args);
    connection.parse({ name: '', text: 'COMMIT', types: [] }, true);
    connection.bind({}, true);
    connection.execute({}, true);
  };
  return Object.create(connection, { execute: { value: execute } }) as Connection;
}
