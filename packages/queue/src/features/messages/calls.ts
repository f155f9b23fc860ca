import type { Enqueued } from '../../enqueue/job-sender.js';
import type { StoredOptions } from '../../model/enqueue-options.js';
import type { ParsedJobRef } from '../../model/job-ref.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** As in send-messages.sql. */
export const MOST_UNREAD = 10_000;

export interface NewMessage extends ParsedJobRef {
  name: string;
  /** Its JSON. */
  payload: string;
  unique?: string;
  /** The JSON and the options of the job to enqueue if none has the key. */
  orPayload?: string;
  orOptions?: StoredOptions;
}

export type Sent = 'sent' | 'ignored' | 'full';

/** A message that may enqueue its job gets the second form. */
export type SendReply = Sent | (Enqueued & { reply: Sent });

export const sendMessages = sqlFunction('send_messages').typed<
  SendReply[],
  { messages: NewMessage[] }
>();

export interface Asked {
  id: string;
  names: string[];
}

export interface Peeked {
  id: string;
  name: string;
  json: string;
  sentAt: number;
}

/** Replies for the first few of the receives, or for all. */
export const peekMessages = sqlFunction('peek_messages').typed<
  (Peeked | false)[],
  { receives: Asked[] }
>();

export const setMessageAside = sqlFunction('set_message_aside').typed();
