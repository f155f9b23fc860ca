import { sqlFunction } from '../../store/calls/sql-function.js';
import type { Round } from './round.js';

/** Replies with null unless the process is the maintainer. `cursors` are those of its last reply. */
export const maintain = sqlFunction('maintain', { outlastsRoleTimeout: true }).typed<
  Round | null,
  { cursors: object | null }
>();

export const noteTask = sqlFunction('note_task').typed();

export const cancelCommand = sqlFunction('cancel_command').typed<
  'cancelled' | 'running' | 'absent'
>();
