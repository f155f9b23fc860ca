import { AsyncResource } from 'node:async_hooks';
import { Logger } from '@nestjs/common';
import { type DefaultEventsMap, type Namespace, Server } from 'socket.io';
import {
  type BroadcastOptions,
  ClusterAdapter,
  type ClusterMessage,
  MessageType,
} from 'socket.io-adapter';
import {
  type Duration,
  duration,
  invalidOption,
  parseOptions,
  PgQueueError,
  text,
} from '@pg-queue/common';
import { defineEncodedChannel, type Notifier } from '@pg-queue/notifier';
import { EMITTER, encoded, type Packet } from './entries.js';
import { Outgoing } from './outgoing.js';
import { CHANNEL_RULE, KEEP_MS, RECOVERY_MS } from './pg-io-adapter.js';

/** Options of `PgIoEmitter`. */
export interface PgIoEmitterOptions {
  /** As for `PgIoAdapter`. Default `'socket.io'`. */
  channel?: string;
  /** That of the gateways. Default `'/socket.io'`. */
  path?: string;
  /** How long its packets are stored. Default `'3m'`, which covers socket.io's default for recovery. */
  keepFor?: Duration;
}

const RULES = { channel: CHANNEL_RULE, path: text(500), keepFor: duration(KEEP_MS) };

/** Emitters with equal options share a sender, so their packets keep their order. */
const senders = new WeakMap<Notifier, Map<string, Outgoing>>();
/** An emitter may be made inside a transaction, which its sender must not join. */
const outside = new AsyncResource('PgIoEmitter');

function senderFor(notifier: Notifier, options: PgIoEmitterOptions | undefined): Outgoing {
  if (typeof notifier?.notify !== 'function')
    throw invalidOption('The first argument of PgIoEmitter', 'a Notifier', notifier);
  const parsed = parseOptions(options, RULES, 'PgIoEmitter options');
  const { channel = 'socket.io', path = '/socket.io', keepFor = KEEP_MS + RECOVERY_MS } = parsed;
  const shared = senders.get(notifier) ?? new Map<string, Outgoing>();
  const key = JSON.stringify([channel, path, keepFor]);
  const stored = defineEncodedChannel<never>(channel, keepFor).for(path);
  const create = (): Outgoing =>
    new Outgoing((batch) => notifier.notify(stored, batch), new Logger('PgQueue'));
  const sender = shared.get(key) ?? outside.runInAsyncScope(create);
  senders.set(notifier, shared.set(key, sender));
  return sender;
}

function refuseAnswers(): never {
  const message =
    'PgIoEmitter only sends. For acknowledgements and fetchSockets, use the server of a gateway.';
  throw new PgQueueError('INVALID_STATE', message);
}

class SendingAdapter extends ClusterAdapter {
  override broadcastWithAck = refuseAnswers;
  override fetchSockets = refuseAnswers;
  protected doPublishResponse = refuseAnswers;

  constructor(
    private readonly namespace: Namespace,
    private readonly sender: Outgoing,
  ) {
    super(namespace);
  }

  /** The cluster adapter would swallow the error of a payload that cannot be encoded. */
  override broadcast(packet: Packet, opts: BroadcastOptions): Promise<void> {
    const data = { packet, opts: encoded(opts) };
    if (!opts.flags?.local) void this.doPublish({ type: MessageType.BROADCAST, data });
    return Promise.resolve();
  }

  override serverSideEmit(packet: unknown[]): Promise<void> {
    if (typeof packet.at(-1) === 'function') refuseAnswers();
    return this.doPublish({ type: MessageType.SERVER_SIDE_EMIT, data: { packet } }).then();
  }

  protected doPublish(message: object): Promise<string> {
    this.sender.add({ ...message, uid: EMITTER, nsp: this.namespace.name } as ClusterMessage);
    return Promise.resolve('');
  }
}

/** A socket.io server with no clients of its own, which sends to those of `PgIoAdapter` from any process. */
export class PgIoEmitter<
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as socket.io has it
  Events extends Record<string, any> = DefaultEventsMap,
> extends Server<DefaultEventsMap, Events> {
  readonly #sender: Outgoing;

  constructor(notifier: Notifier, options?: PgIoEmitterOptions) {
    const sender = senderFor(notifier, options);
    const adapter = class extends SendingAdapter {
      constructor(namespace: Namespace) {
        super(namespace, sender);
      }
    };
    super({ adapter, serveClient: false });
    this.#sender = sender;
  }

  /** Resolves when no packet waits to be stored. Await it before a short-lived process closes. */
  flush(): Promise<void> {
    return this.#sender.idle();
  }
}
