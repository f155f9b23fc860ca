import { type CallerTransaction, type Charset, isThenable } from '@pg-queue/common';
import { type CheckedChannel, checkEncoding } from '../channels/channel.js';
import { decodePayload, encodePayload } from '../channels/payload.js';

type Send = (channel: CheckedChannel, text: string, within?: CallerTransaction) => Promise<void>;

/** Checks payloads and passes them on in the order of the calls, even if a schema is async. */
export class Publisher {
  /** By channel, the last call that waits for a schema. It resolves once the call is passed on. */
  private readonly lastInLine = new Map<string, Promise<unknown>>();

  constructor(
    private readonly send: Send,
    private readonly charset?: Charset,
  ) {}

  publish(
    channel: CheckedChannel,
    payload: unknown,
    transaction?: CallerTransaction,
  ): Promise<void> {
    const { name } = channel;
    checkEncoding(channel, this.charset);
    const text = encodePayload(channel, payload, this.charset);
    // The schema sees what subscribers will see: a Date is a string by then.
    const check = channel.schema && decodePayload(channel, text);
    const ahead = this.lastInLine.get(name);
    if (!ahead && !isThenable(check)) return this.send(channel, text, transaction);

    const turn = Promise.allSettled([check, ahead]);
    const sent = turn.then(([verdict]) => {
      if (this.lastInLine.get(name) === passedOn) this.lastInLine.delete(name);
      if (verdict.status === 'rejected') throw verdict.reason;
      return this.send(channel, text, transaction);
    });
    const passedOn = turn.then(() => {});
    this.lastInLine.set(name, passedOn);
    return sent;
  }

  /** Resolves when every call so far has been passed on. */
  async passedOn(): Promise<void> {
    await Promise.all(this.lastInLine.values());
  }
}
