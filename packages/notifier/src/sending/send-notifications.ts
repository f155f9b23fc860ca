import type { Executor } from '@pg-queue/common';

/** One notification as Postgres takes it. */
export type WireNotification = readonly [channel: string, payload: string];

const NOTIFY_ALL = `
  SELECT count(pg_notify(item ->> 0, item ->> 1)) FROM json_array_elements($1::text::json) AS item`;

// A DO block is the only single statement that can commit several times, and it takes no
// parameters. Base64 has no character that could end the literal.
const notifyInTurns = (base64: string): string => `
  DO $$
  DECLARE
    turn json;
  BEGIN
    FOREACH turn IN ARRAY ARRAY(
      SELECT json_array_elements(convert_from(decode('${base64}', 'base64'), 'UTF8')::json)
    ) LOOP
      PERFORM pg_notify(item ->> 0, item ->> 1) FROM json_array_elements(turn) AS item;
      COMMIT;
    END LOOP;
  END $$`;

/** Sends the notifications in order, in one transaction. Postgres merges equal ones. */
export async function sendTogether(to: Executor, all: readonly WireNotification[]): Promise<void> {
  await to.query(NOTIFY_ALL, [JSON.stringify(all)]);
}

/** Sends in order and in one round trip, with a commit before each repeat so that none is merged. */
export async function sendEach(pool: Executor, all: readonly WireNotification[]): Promise<void> {
  let turn: WireNotification[] = [];
  const turns = [turn];
  const seen = new Set<string>();
  for (const notification of all) {
    const key = `${notification[0]}\0${notification[1]}`;
    if (seen.has(key)) {
      turns.push((turn = []));
      seen.clear();
    }
    seen.add(key);
    turn.push(notification);
  }
  if (turns.length === 1) return sendTogether(pool, all);
  await pool.query(notifyInTurns(Buffer.from(JSON.stringify(turns)).toString('base64')));
}
