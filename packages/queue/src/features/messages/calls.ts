import type { ParsedJobRef } from '../../model/job-ref.js';
import { sqlFunction } from '../../store/calls/sql-function.js';
import type { StoredStep } from '../steps/calls.js';

/** As in send-messages.sql. */
export const MOST_UNREAD = 10_000;

export interface NewMessage extends ParsedJobRef {
  name: string;
  /** Its JSON. */
  payload: string;
  unique?: string;
}

export type SendReply = 'sent' | 'ignored' | 'full';

export const sendMessages = sqlFunction('send_messages').typed<
  SendReply[],
  { messages: NewMessage[] }
>();

export interface Receive {
  step: string;
  names: string[];
  timeoutMs?: number;
}

/** A reply is null if the job is not owned, or was passed over. */
export const receiveMessages = sqlFunction('receive_messages').typed<
  (StoredStep | null)[],
  { receives: (Receive & { id: string; ticket: number })[] }
>();
