export { ALL_FEATURES, type Job, QueueEngine } from './engine.js';
export type { Draft } from './enqueue/job-drafter.js';
export { JobLoader } from './enqueue/job-loader.js';
export type { Enqueued, FannedOut } from './enqueue/job-sender.js';
export { misspeltQueues } from './enqueue/queue-name-check.js';
export type { FlowJob } from './features/flows/flow-graph.js';
export { FEATURES } from './features/index.js';
export type { LockListOptions, LockRecord, LockRequest } from './features/locks/list-locks.js';
export { type HeldLock, type LockOptions, Locks, LocksFeature } from './features/locks/locks.js';
export { type ResultOptions, ResultsFeature } from './features/results/results-feature.js';
export type { JobUpdate } from './features/results/job-watcher.js';
export * from './features/schedules/schedule-options.js';
export * from './features/schedules/schedule-service.js';
export type { TopicSubscription } from './features/topics/subscription.js';
export * from './features/topics/topic-definition.js';
export * from './features/topics/topics-feature.js';
export type { HitRecord } from './features/values/hit-counter.js';
export * from './features/values/shared-values.js';
export * from './features/workflows/index.js';
export type * from './model/app-methods.js';
export type { Backoff, BackoffFormula } from './model/backoff.js';
export { type Codec, isEncoded } from './model/codec.js';
export type { Declaration } from './model/declaration.js';
export * from './model/engine-options.js';
export type { BulkJob, JobOptions, UniqueOptions } from './model/enqueue-options.js';
export { errorRecord, type ErrorRecord } from './model/error-record.js';
export * from './model/handler-options.js';
export {
  type Around,
  type Handler,
  handlerEntry,
  type HandlerEntry,
  queueSettings,
} from './model/handler.js';
export type { NewJob } from './model/hooks.js';
export { untilWaiting } from './run/worker/until-waiting.js';
export { watchFailures } from './run/worker/watch-failures.js';
export type { AsAmbient, EngineHost, Finish } from './model/host.js';
export * from './model/job.js';
export { describeJobRef, type JobKey, type JobRef } from './model/job-ref.js';
export type { Limits, RateLimit } from './model/limits.js';
export { PermanentError } from './model/permanent-error.js';
export * from './model/queue-definition.js';
export { TOPIC_KEY, withoutTopic } from './model/topic-key.js';
export * from './operate/admin/index.js';
export { aesGcmCodec } from './store/codec/aes-gcm-codec.js';
export { OnJobDead, type OnJobDeadOptions } from './operate/deaths/on-job-dead.decorator.js';
export * from './operate/health/index.js';
export type { Activity, History, HistoryPoint, HistoryRange } from './operate/history/history.js';
export type { Discovered, FeatureQueue, ServiceClass } from './run/feature.js';
export type { Outcome } from './run/finish/outcome.js';
export type { JobWorker } from './run/workers.js';
export { QueueDatabase } from './store/calls/queue-database.js';
export { statementError } from './store/pool/database-errors.js';
export { PoolExecutor } from './store/pool/pool-executor.js';
export { migrationScript, migrationSteps } from './store/schema/migration-script.js';
export { checkSchema, migrate } from './store/schema/migrator.js';
