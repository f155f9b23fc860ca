// Nest's clients offer no public way to do either of these, so both read their protected members.

interface KafkaMembers {
  initialized?: Promise<unknown> | null;
  close(): Promise<void>;
}

interface RabbitMembers {
  channel?: { assertQueue(queue: string, options: unknown): Promise<unknown> } | null;
  queue: string;
  queueOptions: unknown;
}

const closing = new WeakSet<object>();

/** Nest 11's Kafka client keeps a failed connect as its answer to all later calls, until it is closed. */
export async function forgetFailedConnect(client: object): Promise<void> {
  const kafka = client as KafkaMembers;
  const attempt = kafka.initialized;
  try {
    await attempt;
  } catch {
    // A second close could end the connection that a later call has made.
    if (kafka.initialized !== attempt || closing.has(kafka)) return;
    closing.add(kafka);
    await Promise.allSettled([kafka.close()]);
    closing.delete(kafka);
  }
}

/**
 * RabbitMQ confirms and drops a message for a queue that has been deleted, and Nest's client declares
 * its queue only when it connects. This gives a function that declares it again. Callers share a call.
 */
export function queueDeclarer(client: object): () => Promise<unknown> {
  const rabbit = client as RabbitMembers;
  let current: Promise<unknown> | undefined;
  return async () => {
    const { channel, queue, queueOptions } = rabbit;
    if (!channel) return;
    current ??= channel.assertQueue(queue, queueOptions).finally(() => (current = undefined));
    await current;
  };
}
