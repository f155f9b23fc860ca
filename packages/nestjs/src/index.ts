export {
  type Duration,
  getPgQueueToken,
  PgQueueError,
  type PgQueueErrorCode,
} from '@pg-queue/common';
export {
  type CacheOptions,
  type Channel,
  type ChannelEvent,
  type ChannelGap,
  type ChannelInput,
  type ChannelMessage,
  type ChannelPayload,
  type ChannelRef,
  type ChannelSubscription,
  defineChannel,
  type GapReason,
  type NotifiedCache,
  Notifier,
  type NotifierCounters,
  type NotifierState,
  type NotifyOptions,
  notifyTrigger,
  type NotifyTriggerOptions,
  type NotifyTriggerSql,
  payloads,
  type SubscribeOptions,
} from '@pg-queue/notifier';
export {
  type Backoff,
  type Blocker,
  type BulkOptions,
  defineQueue,
  defineTopic,
  type ErrorRecord,
  type FlowJob,
  type GroupOption,
  type HandlerOptions,
  type InputOf,
  type JobDetails,
  type JobError,
  type JobFilter,
  type JobOptions,
  type JobPage,
  type JobRecord,
  JobSchedule,
  type JobScheduleOptions,
  type JobState,
  type JobStep,
  JobSubscription,
  type JobUpdate,
  type LimitOverrides,
  type Limits,
  type ListOptions,
  type MissedTicks,
  type PauseOptions,
  type PayloadOf,
  PermanentError,
  type Policy,
  QueueAdmin,
  type QueueDefinition,
  type QueuePolicy,
  type QueueRef,
  type QueueStats,
  type RateLimit,
  type RedriveOptions,
  type ResultOf,
  type ResultOptions,
  type Schedule,
  type ScheduleDefinition,
  type ScheduleListOptions,
  type ScheduleOptions,
  ScheduleService,
  type Snoozed,
  type TopicDefinition,
  type TopicRef,
  type TopicSubscription,
} from '@pg-queue/queue';
export type { ModuleOption } from './discovery/module-option.js';
export type { JobEnded, JobEvent, JobEventSubject, JobStarted } from './events/job-event.js';
export { QueueEvents } from './events/queue-events.js';
export { JobHandler, type JobHandlerOptions } from './jobs/job-handler.decorator.js';
export {
  Batch,
  type BulkJob,
  type EnqueueOptions,
  Job,
  type TransactionOptions,
} from './jobs/job.js';
export {
  type EnqueueResult,
  type JobId,
  type PublishedJob,
  QueueService,
} from './jobs/queue.service.js';
export type { PgQueueOptions } from './module/module-options.js';
export {
  type PgQueueAsyncOptions,
  PgQueueModule,
  type PgQueueOptionsFactory,
} from './module/pg-queue.module.js';
export { InjectPgQueue } from './module/service-providers.js';
export { OnNotify } from './notifications/on-notify.decorator.js';
export { outboxRelay } from './outbox/outbox-relay.js';
export type { OutboxMessage, OutboxRelayOptions } from './outbox/relay-options.js';
