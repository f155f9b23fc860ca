import { createHash } from 'node:crypto';
import pg from 'pg';
import { invalidOption, refuseExtra, shape, text, type Rule } from '@pg-queue/common';
import { channelName } from '../channels/channel.js';
import { PIECE_MARK, POSTGRES_PAYLOAD_BYTES } from '../channels/pieces.js';

/** Options of {@link notifyTrigger}. Names are taken exactly as written, case included. */
export interface NotifyTriggerOptions {
  /** `table` or `schema.table`. */
  table: string;
  /** The name of the text channel to notify. */
  channel: string;
  /** The column whose value is the payload. Without it, each statement sends an empty payload. */
  keyColumn?: string;
}

/** SQL for the two halves of a migration. */
export interface NotifyTriggerSql {
  up: string;
  down: string;
}

const identifier = text(63, 'INVALID_NAME');

const tablePath: Rule<string[]> = (value, name) => {
  const parts = typeof value === 'string' ? value.split('.') : [value];
  if (parts.length > 2) throw invalidOption(name, "'table' or 'schema.table'", value);
  return parts.map((part) => identifier(part, name));
};

const triggerOptions = shape({ table: tablePath, channel: channelName, keyColumn: identifier }, [
  'table',
  'channel',
]);

const quotePath = (parts: string[]): string => parts.map(pg.escapeIdentifier).join('.');

/** SQL for a trigger that notifies a channel of every change to a table, as `cache` expects. */
export function notifyTrigger(options: NotifyTriggerOptions, ...extra: []): NotifyTriggerSql {
  refuseExtra(extra, 'notifyTrigger', 'one object of options');
  const { table: path, channel, keyColumn } = triggerOptions(options, 'notifyTrigger options');
  // A hash keeps the names apart, and within Postgres's 63 bytes, for any options.
  const hash = createHash('sha256').update(JSON.stringify([path, channel, keyColumn]));
  const name = `pgqueue_notify_${hash.digest('hex').slice(0, 16)}`;
  const table = quotePath(path);
  const fn = quotePath([...path.slice(0, -1), name]);
  const define = (body: string): string =>
    `CREATE OR REPLACE FUNCTION ${fn}() RETURNS trigger LANGUAGE plpgsql AS ${dollarQuote(body)};`;
  const trigger = (level: 'ROW' | 'STATEMENT', events: string): string =>
    `CREATE OR REPLACE TRIGGER ${name}_${level.toLowerCase()} AFTER ${events} ON ${table}\n` +
    `  FOR EACH ${level} EXECUTE FUNCTION ${fn}();`;

  const target = pg.escapeLiteral(channel);
  const column = keyColumn && pg.escapeIdentifier(keyColumn);
  const up = column
    ? [
        // A wrong column should fail the migration, not every later write.
        `SELECT ${column} FROM ${table} LIMIT 0;`,
        define(notifyKeys(target, column)),
        trigger('ROW', 'INSERT OR UPDATE OR DELETE'),
        trigger('STATEMENT', 'TRUNCATE'),
      ]
    : [
        define(`BEGIN PERFORM pg_notify(${target}, ''); RETURN NULL; END`),
        trigger('STATEMENT', 'INSERT OR UPDATE OR DELETE OR TRUNCATE'),
      ];
  return { up: up.join('\n'), down: `DROP FUNCTION IF EXISTS ${fn}() CASCADE;` };
}

// A key that cannot travel as it is becomes the empty payload, which stands for every key. So
// does one whose column was renamed or dropped, which would otherwise fail every write.
function notifyKeys(channel: string, column: string): string {
  return `
DECLARE
  keys text[];
  changed text;
BEGIN
  BEGIN
    keys := CASE TG_OP
      WHEN 'INSERT' THEN ARRAY[NEW.${column}::text]
      WHEN 'UPDATE' THEN ARRAY[OLD.${column}::text, NEW.${column}::text]
      WHEN 'DELETE' THEN ARRAY[OLD.${column}::text]
      ELSE ARRAY['']
    END;
  EXCEPTION WHEN undefined_column THEN
    keys := ARRAY[''];
  END;
  FOREACH changed IN ARRAY keys LOOP
    PERFORM pg_notify(${channel}, CASE
      WHEN octet_length(changed) <= ${POSTGRES_PAYLOAD_BYTES}
        AND left(changed, 1) <> chr(${PIECE_MARK}) THEN changed
      ELSE ''
    END);
  END LOOP;
  RETURN NULL;
END
`;
}

function dollarQuote(body: string): string {
  let tag = '$body$';
  while (body.includes(tag)) tag = `$_${tag.slice(1)}`;
  return `${tag}${body}${tag}`;
}
