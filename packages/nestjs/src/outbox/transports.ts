import type { Observable } from 'rxjs';

/** What the relay needs of a `ClientProxy`. `@nestjs/microservices` itself is never loaded. */
export interface RelayClient {
  emit(pattern: unknown, data: unknown): Observable<unknown>;
  send(pattern: unknown, data: unknown): Observable<unknown>;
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
  };
  send?: { acks?: number };
}

/** Whether `client` is of this class of Nest's, or of one that extends it. */
export function isClient(client: object, className: 'ClientRMQ' | 'ClientKafka'): boolean {
  const prototype = Object.getPrototypeOf(client) as object | null;
  if (!prototype) return false;
  return prototype.constructor.name === className || isClient(prototype, className);
}

/** Why a message may be lost although the client's `emit` has completed, if it may. */
export function emitRisk(client: RelayClient): string | undefined {
  const options = (client as { options?: TransportOptions }).options ?? {};
  if (isClient(client, 'ClientRMQ')) return rabbitRisk(options);
  if (isClient(client, 'ClientKafka')) {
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
  return undefined;
}
