import { type Charset, type Executor, isThenable } from '@pg-queue/common';
import type { CheckedChannel } from '../channels/channel.js';
import { decodePayload, encodePayload } from '../channels/payload.js';
import type { NotificationSender } from './batch-sender.js';

/** Checks payloads and passes them on in the order of the calls, even if a schema is async. */
export class Publisher {
  /** By channel, the last call that waits for a schema. It resolves once the call is passed on. */
  private readonly lastInLine = new Map<string, Promise<unknown>>();

  constructor(
    private readonly sender: NotificationSender,
    private readonly charset?: Charset,
  ) {}

  publish(channel: CheckedChannel, payload: unknown, transaction?: Executor): Promise<void> {
    const { name } = channel;
    this.charset?.check(name, 'The channel name', 'INVALID_NAME');
    const text = encodePayload(channel, payload, this.charset);
    // The schema sees what subscribers will see: a Date is a string by then.
    const check = channel.schema && decodePayload(channel, text);
    const ahead = this.lastInLine.get(name);
    if (!ahead && !isThenable(check)) return this.sender.send(name, text, transaction);

    const turn = Promise.allSettled([check, ahead]);
    const sent = turn.then(([verdict]) => {
      if (this.lastInLine.get(name) === passedOn) this.lastInLine.delete(name);
      if (verdict.status === 'rejected') throw verdict.reason;
      return this.sender.send(name, text, transaction);
    });
    const passedOn = turn.then(() => {});
    this.lastInLine.set(name, passedOn);
    return sent;
  }

  async flush(): Promise<void> {
    await Promise.all(this.lastInLine.values());
    await this.sender.flush();
  }
}
