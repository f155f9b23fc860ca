import type { Observable } from 'rxjs';

/** What the relay needs of a `ClientProxy`. `@nestjs/microservices` itself is never loaded. */
export interface RelayClient {
  emit(pattern: unknown, data: unknown): Observable<unknown>;
  send(pattern: unknown, data: unknown): Observable<unknown>;
  connect(): Promise<unknown>;
  close(): unknown;
  unwrap<Driver>(): Driver;
}

interface TransportOptions {
  queue?: string;
  persistent?: boolean;
  noAssert?: boolean;
  wildcards?: boolean;
  exchangeType?: string;
  queueOptions?: {
    durable?: boolean;
    exclusive?: boolean;
    autoDelete?: boolean;
    noAssert?: boolean;
    messageTtl?: number;
    expires?: number;
    maxLength?: number;
    overflow?: string;
    arguments?: Record<string, unknown>;
  };
  send?: { acks?: number };
}

/** Whether `client` is of this class of Nest's, or of one that extends it. */
export function isClient(
  client: object,
  className: 'ClientRMQ' | 'ClientKafka' | 'ClientNats',
): boolean {
  const prototype = Object.getPrototypeOf(client) as object | null;
  if (!prototype) return false;
  return prototype.constructor.name === className || isClient(prototype, className);
}

/** Nest does not document where a client keeps its options. */
export function optionsOf(client: RelayClient): TransportOptions | undefined {
  return (client as { options?: TransportOptions }).options;
}

/** Why a message may be lost although the client's `emit` has completed, if it may. */
export function emitRisk(client: RelayClient): string | undefined {
  const isRabbit = isClient(client, 'ClientRMQ');
  if (isRabbit || isClient(client, 'ClientKafka')) {
    const options = optionsOf(client);
    if (!options)
      return "This version of Nest hides the client's options, so they cannot be checked.";
    if (isRabbit) return rabbitRisk(options);
    if ((options.send?.acks ?? -1) === -1) return undefined;
    return 'Kafka answers before the replicas have the message. Leave send.acks at -1.';
  }
  // NATS and TCP complete once the bytes are buffered, MQTT too at its default QoS, and Redis drops
  // a message that nobody is subscribed to.
  return `The emit of ${client.constructor.name} does not say that a broker has stored the message.`;
}

/** Nest's RabbitMQ client waits for the publisher confirm. What that proves depends on these. */
function rabbitRisk({
  queueOptions: queue = {},
  ...options
}: TransportOptions): string | undefined {
  if (!options.persistent) {
    return "RabbitMQ forgets its messages on a restart. Set persistent: true in the client's options.";
  }
  if (queue.durable === false || queue.exclusive || queue.autoDelete) {
    return "The client's queueOptions make a queue that RabbitMQ may delete. Make it durable.";
  }
  if (options.wildcards || options.exchangeType === 'fanout') {
    return 'RabbitMQ confirms and drops a message for which the exchange has no queue bound.';
  }
  if (!options.queue) {
    return "RabbitMQ confirms and drops a message for no queue. Set queue in the client's options.";
  }
  if (options.noAssert ?? queue.noAssert) {
    return 'With noAssert the queue may be missing, and RabbitMQ then confirms and drops messages.';
  }
  const limit = droppingLimit(queue);
  return (
    limit &&
    `With ${limit} in the client's queueOptions, RabbitMQ drops messages that it has confirmed.`
  );
}

function droppingLimit(queue: NonNullable<TransportOptions['queueOptions']>): string | undefined {
  const { messageTtl, expires, maxLength, arguments: given = {} } = queue;
  const overflow = queue.overflow ?? given['x-overflow'];
  // A full queue that refuses new messages loses none, because the relay sends them again.
  const lengths =
    overflow === 'reject-publish' ? [] : ['maxLength', 'x-max-length', 'x-max-length-bytes'];
  const limits: Record<string, unknown> = { messageTtl, expires, maxLength, ...given };
  const names = ['messageTtl', 'expires', 'x-message-ttl', 'x-expires', 'x-max-age', ...lengths];
  const name = names.find((one) => limits[one] !== undefined);
  return name && lengths.includes(name) ? `${name} and no overflow: 'reject-publish'` : name;
}

/** The same for one message: an `RmqRecord`'s options beat the client's. */
export function messageRisk(data: unknown): string | undefined {
  const record = data as { options?: { persistent?: boolean; expiration?: unknown } } | undefined;
  if (record?.constructor?.name !== 'RmqRecord') return undefined;
  const { persistent = true, expiration } = record.options ?? {};
  if (expiration !== undefined) return 'RabbitMQ drops a record when its expiration has passed.';
  return persistent ? undefined : 'RabbitMQ forgets a record that is not persistent on a restart.';
}

const KAFKA_FIELDS = ['key', 'value', 'headers', 'partition', 'timestamp'];

/** Kafka keeps order within a partition, which the key chooses. Data that is a whole message stays one. */
export function kafkaMessage(data: unknown, orderingKey: string | undefined): object {
  const fields = typeof data === 'object' && data ? Object.keys(data) : [];
  const isMessage =
    (fields.includes('key') || fields.includes('value')) &&
    fields.every((field) => KAFKA_FIELDS.includes(field));
  const { key = orderingKey, ...rest } = (isMessage ? data : { value: data }) as { key?: unknown };
  return { key, ...rest };
}
