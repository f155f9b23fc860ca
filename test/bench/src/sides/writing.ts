export const CONCURRENCY = 24;
export const CREATE_TABLE =
  'CREATE TABLE ledger (id bigserial PRIMARY KEY, amount integer NOT NULL)';
export const INSERT_ONE = 'INSERT INTO ledger (amount) VALUES ($1)';
export const INSERT_MANY = 'INSERT INTO ledger (amount) SELECT unnest($1::integer[])';

/** Runs `work`, and then counts it as `count` jobs done. */
export type Tally = (count: number, work: () => Promise<unknown>) => Promise<void>;
