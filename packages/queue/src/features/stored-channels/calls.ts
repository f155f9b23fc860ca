import { sqlFunction } from '../../store/calls/sql-function.js';

/** Between the payloads of two segments. JSON holds no control character. */
export const SEGMENT_SEPARATOR = '\x1e';

/** The reply is true if the call must be repeated. */
export const appendMessages = sqlFunction('append_messages').typed<
  true | { idBefore: string; idAfter: string; nowMicros: number }
>();
export const holdMessage = sqlFunction('hold_message').typed();
export const readChannel = sqlFunction('read_channel').typed();
export const readKey = sqlFunction('read_key').typed();
