// What Nest's clients leave undone, and the relay must do so that no message is stuck or lost.
import { isClient, optionsOf, type RelayClient } from './transports.js';

/** What we use of amqp-connection-manager, which a RabbitMQ client's `unwrap` gives. */
interface RabbitConnection {
  createChannel(): RabbitChannel;
}
interface RabbitChannel {
  on(event: 'error', listener: () => void): unknown;
  waitForConnect(): Promise<void>;
  assertQueue(queue: string, options: unknown): Promise<unknown>;
  close(): Promise<void>;
}

const connecting = new WeakMap<RelayClient, Promise<unknown>>();
const rabbitChannels = new WeakMap<RabbitConnection, RabbitChannel>();

/** Gives what must succeed before each publish, if anything. Concurrent publishes share a call. */
export function repairOf(
  client: RelayClient,
  confirm: string,
): (() => Promise<unknown>) | undefined {
  if (isClient(client, 'ClientKafka')) return () => connectAnew(client, () => true);
  if (isClient(client, 'ClientNats')) return () => connectAnew(client, () => isNatsClosed(client));
  if (confirm !== 'broker' || !isClient(client, 'ClientRMQ')) return undefined;
  let declaring: Promise<void> | undefined;
  return () => (declaring ??= declareQueue(client).finally(() => (declaring = undefined)));
}

/**
 * On Nest 11, a client that has given up answers all later calls with its last failure, until it is
 * closed. Relays share this, since a second close could end the connection that a later call has made.
 */
function connectAnew(client: RelayClient, hasGivenUp: () => boolean): Promise<unknown> {
  const connect = async (): Promise<void> => {
    try {
      await client.connect();
    } catch (error) {
      if (hasGivenUp()) await Promise.allSettled([client.close()]);
      throw error;
    }
  };
  const shared = connecting.get(client) ?? connect().finally(() => connecting.delete(client));
  connecting.set(client, shared);
  return shared;
}

/** NATS reconnects by itself for about 20 seconds, and then closes. */
function isNatsClosed(client: RelayClient): boolean {
  try {
    return client.unwrap<{ isClosed(): boolean }>().isClosed();
  } catch {
    // It has no connection yet, so its next call dials.
    return false;
  }
}

/**
 * RabbitMQ confirms and drops a message for a queue that has been deleted, and Nest's client declares
 * its queue only when it connects.
 */
async function declareQueue(client: RelayClient): Promise<void> {
  await client.connect();
  const { queue, queueOptions } = optionsOf(client) ?? {};
  const connection = client.unwrap<RabbitConnection>();
  let channel = rabbitChannels.get(connection);
  if (!channel) {
    rabbitChannels.set(connection, (channel = connection.createChannel()));
    channel.on('error', () => undefined);
  }
  try {
    await channel.waitForConnect();
    await channel.assertQueue(queue as string, queueOptions);
  } catch (error) {
    // The broker closes a channel on which it has refused something.
    rabbitChannels.delete(connection);
    channel.close().catch(() => undefined);
    throw error;
  }
}
