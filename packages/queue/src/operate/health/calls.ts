import { sqlFunction } from '../../store/calls/sql-function.js';
import type { BrokenInvariant, DatabaseFacts } from './database-report.js';
import type { TableSize } from './table-size.js';

export const databaseFacts = sqlFunction('database_facts', {
  outlastsRoleTimeout: true,
}).typed<DatabaseFacts>();

export const summarizeCheck = sqlFunction('summarize_check', { outlastsRoleTimeout: true }).typed<
  BrokenInvariant[]
>();

export const tableSizes = sqlFunction('table_sizes', { outlastsRoleTimeout: true }).typed<
  TableSize[]
>();
