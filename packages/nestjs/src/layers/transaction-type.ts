import type { PoolClient } from 'pg';

// Only a comment of this form, right above its line, reaches the typings.
/* eslint-disable @typescript-eslint/ban-ts-comment */
/** @ts-ignore TypeORM is optional. Without it, this is `any`. */
type EntityManager = import('typeorm').EntityManager;
/** @ts-ignore As above. */
type DataSource = import('typeorm').DataSource;

type IfInstalled<Type, Otherwise> = [unknown] extends [Type] ? Otherwise : Type;

/** TypeORM's `DataSource`, in an app that has TypeORM. */
export type TypeOrmDataSource = IfInstalled<DataSource, never>;

/** An app names the type of its data layer's transactions by adding a member `transaction` to this. */
export interface PgQueueTypes {}

/**
 * What `completeWith` and transactional steps are given: the type in `PgQueueTypes`, or else TypeORM's
 * `EntityManager` in an app that has TypeORM, or else a `pg` client.
 */
export type Transaction = PgQueueTypes extends { transaction: infer Named }
  ? Named
  : IfInstalled<EntityManager, PoolClient>;
