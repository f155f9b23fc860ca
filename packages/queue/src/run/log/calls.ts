import { sqlFunction } from '../../store/calls/sql-function.js';

/** One line as save-log-lines.sql takes it. */
export interface SentLine {
  id: string;
  process: number;
  ticket: number;
  position: number;
  attempt: number;
  ageMs: number;
  /** As JSON, which can hold any text. SQL never looks inside. */
  message: string;
}

/** Replies with the ids that were locked, and so skipped. */
export const saveLogLines = sqlFunction('save_log_lines').typed<string[], { lines: SentLine[] }>();
