import { sqlFunction } from '../../store/calls/sql-function.js';

export const readValues = sqlFunction('read_values').typed<string>();
export const listValueKeys = sqlFunction('list_value_keys').typed<string>();
export const writeValues = sqlFunction('write_values').typed<string>();

export type Tally = [
  before: number,
  counted: number,
  passed: number,
  resetMs: number,
  blockMs: number,
];
export const countHits = sqlFunction('count_hits').typed<(Tally | null)[]>();
