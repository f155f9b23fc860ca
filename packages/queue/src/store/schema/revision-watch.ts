import { type Logger, Loop } from '@pg-queue/common';
import type { QueueDatabase } from '../calls/queue-database.js';
import { REVISION } from './revision.js';
import { readInstalled } from './schema-state.js';

interface RevisionWatchOptions {
  database: QueueDatabase;
  logger: Logger;
  intervalMs: number;
  /** Called once, when a newer version has migrated to a schema that this one must not work on. */
  onUnsupported(): void;
}

/** Watches for an upgrade that leaves this process behind. It is apart from claims, to cost them nothing. */
export function watchRevision(options: RevisionWatchOptions): Loop {
  const { database, logger, intervalMs } = options;
  const loop: Loop = new Loop({
    name: "Checking the schema's revision",
    logger,
    retryMs: intervalMs,
    run: async () => {
      const row = JSON.parse((await readInstalled(database)) ?? '{}') as Record<string, number>;
      if ((row.oldest_supported_revision ?? 0) > REVISION) {
        logger.error(
          `SCHEMA_MISMATCH: The queue schema "${database.schema}" is at revision ${row.revision}, ` +
            `too new for this version (revision ${REVISION}). This process takes no more jobs. ` +
            'Upgrade nestjs-pg-queue.',
        );
        void loop.stop();
        options.onUnsupported();
      }
      return intervalMs;
    },
  });
  return loop;
}
