import { Inject, Injectable, type Type } from '@nestjs/common';
import { defer, fromEvent, lastValueFrom, switchMap, takeUntil } from 'rxjs';
import { invalidOption, messageOf, PgQueueError, refuseExtra } from '@pg-queue/common';
import { type HandlerOptions, type PayloadOf, queueName, type QueueRef } from '@pg-queue/queue';
import { JobHandler } from '../jobs/job-handler.decorator.js';
import { Job } from '../jobs/job.js';
import { repairOf } from './client-repairs.js';
import { checkRelayOptions, type OutboxMessage, type OutboxRelayOptions } from './relay-options.js';
import { emitRisk, isClient, kafkaMessage, messageRisk, type RelayClient } from './transports.js';

/** A dead job would let the next of its key overtake it, so the relay outlasts any outage. */
function withDefaults({
  maxAttempts = 1_000_000_000,
  backoff = { type: 'exponential', delay: '500ms', max: '30s' },
  timeout = '30s',
  ...rest
}: HandlerOptions = {}): HandlerOptions {
  return { maxAttempts, backoff, timeout, ...rest };
}

/**
 * A provider that publishes a queue's jobs through a `ClientProxy`: at least once, and those with one
 * `orderingKey` in order. List it in a module that can inject the client.
 */
export function outboxRelay<Queue extends QueueRef>(
  queue: Queue,
  options: OutboxRelayOptions<PayloadOf<Queue>>,
  ...extra: []
): Type {
  refuseExtra(extra, 'outboxRelay', 'a queue and one object of options');
  const name = queueName(queue);
  const subject = `outboxRelay("${name}")`;
  checkRelayOptions(options, subject);
  const { pattern = name, message = envelope, confirm = 'broker' } = options;

  @Injectable()
  class OutboxRelay {
    private readonly isKafka: boolean;
    private readonly repair?: () => Promise<unknown>;

    constructor(@Inject(options.client) private readonly client: RelayClient) {
      assertUsable(client, confirm, subject);
      this.isKafka = isClient(client, 'ClientKafka');
      this.repair = repairOf(client, confirm);
    }

    @JobHandler(queue as string, withDefaults(options.handler))
    async publish(job: Job<PayloadOf<Queue>>): Promise<void> {
      const route = typeof pattern === 'string' ? pattern : pattern(job);
      const value = await message(job);
      if (confirm === 'broker') refuseRisk(messageRisk(value), subject);
      const data = this.isKafka ? kafkaMessage(value, job.orderingKey) : value;
      job.signal.throwIfAborted();
      const method = confirm === 'reply' ? 'send' : 'emit';
      const confirmation = defer(async () => this.repair?.()).pipe(
        switchMap(() => this.client[method](route, data)),
      );
      try {
        // An abort ends the wait. The attempt has failed by then, whatever the handler returns.
        await lastValueFrom(confirmation.pipe(takeUntil(fromEvent(job.signal, 'abort'))), {
          defaultValue: undefined,
        });
      } catch (error) {
        throw publishFailed(error);
      }
    }
  }
  return OutboxRelay;
}

function envelope({ id, orderingKey, payload }: Job): OutboxMessage {
  return { id, key: orderingKey, payload };
}

function assertUsable(client: Partial<RelayClient>, confirm: string, subject: string): void {
  if (typeof client?.[confirm === 'reply' ? 'send' : 'emit'] !== 'function') {
    throw invalidOption(`What ${subject}.client injects`, 'a ClientProxy', client);
  }
  if (confirm === 'broker') refuseRisk(emitRisk(client as RelayClient), subject);
}

function refuseRisk(risk: string | undefined, subject: string): void {
  if (!risk) return;
  throw new PgQueueError(
    'INVALID_OPTION',
    `${subject} could lose messages. ${risk} With confirm: 'reply' a job waits for the consumer's ` +
      "answer instead; confirm: 'emit' accepts the risk.",
  );
}

/** Only the text is kept. RabbitMQ's client rejects with `{ err, url }`, and the URL has a password. */
function publishFailed(thrown: unknown): PgQueueError {
  const cause = (thrown as { err?: unknown } | null | undefined)?.err ?? thrown;
  return new PgQueueError('PUBLISH_FAILED', `The message was not confirmed: ${messageOf(cause)}`);
}
