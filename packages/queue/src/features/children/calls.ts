import type { EnqueueJsonb, EnqueueReply } from '../../enqueue/calls.js';
import type { ReliedOn } from '../../run/finish/calls.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** The SQLSTATE with which enqueue-children.sql refuses what is past a limit. */
export const PAST_LIMIT = '54000';

/** What a child's stored options say of its parent. Only the first child has the optional ones. */
export interface ChildOptions {
  parent_id: string;
  parent_step: string;
  process?: number;
  ticket?: number;
  relied_on?: ReliedOn;
  fails_fast?: boolean;
  has_undo?: boolean;
}

export const enqueueChildren = sqlFunction('enqueue_children').typed<EnqueueReply, EnqueueJsonb>();

export type StoredOutcome = [
  id: string,
  state: 'completed' | 'dead' | 'cancelled',
  resultJson: string | null,
  error: string | null,
];

export const readChildren = sqlFunction('read_children').typed<{
  endedAt: number | null;
  isAll: boolean;
  outcomes: StoredOutcome[];
}>();

export const stepsWithNews = sqlFunction('steps_with_news').typed<string[]>();
