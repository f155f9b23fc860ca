/** Stored messages: a stored channel, or the table that an app would write for itself. */
export interface MessageLog {
  append(payload: object): Promise<unknown>;
  fill(count: number, payloadOf: (n: number) => object): Promise<void>;
  /** Calls `onMessage` for each stored message, once its payload is parsed. */
  replay(onMessage: () => void): Promise<unknown>;
}
