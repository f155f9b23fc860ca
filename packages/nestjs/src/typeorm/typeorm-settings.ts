import type { ClientConfig } from 'pg';
import type { EntityManager } from 'typeorm';

/** The options of `PgQueueModule` that the TypeORM adapter reads. */
export interface TypeOrmSettings {
  listener?: string | ClientConfig | false;
  currentManager?: () => EntityManager | undefined;
}
