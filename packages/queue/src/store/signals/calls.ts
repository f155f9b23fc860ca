import { sqlFunction } from '../calls/sql-function.js';

export const sendWakes = sqlFunction('send_wakes').typed<
  void,
  { wakes: [queue: string, fromMicros: number][] }
>();
