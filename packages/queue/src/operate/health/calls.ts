import { sqlFunction } from '../../store/calls/sql-function.js';
import type { BrokenInvariant, DatabaseFacts, TableSize } from './database-report.js';

export const databaseFacts = sqlFunction('database_facts', {
  outlastsRoleTimeout: true,
}).typed<DatabaseFacts>();

export const summarizeCheck = sqlFunction('summarize_check', { outlastsRoleTimeout: true }).typed<
  BrokenInvariant[]
>();

export const tableSizes = sqlFunction('table_sizes', { outlastsRoleTimeout: true }).typed<
  TableSize[]
>();
