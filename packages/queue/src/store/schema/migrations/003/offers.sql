-- A free slot of an idle worker, with the ticket under which an enqueue may hand it a job.
create table pgqueue.offer (
  ticket bigint not null,
  offered_at timestamptz not null,
  keep_ms bigint not null,
  process_id integer not null,
  max_attempts integer not null,
  version integer not null,
  queue text collate "C" not null,
  -- The process's name in wake-ups, and the channel that only it listens on.
  sender text not null,
  channel text not null,
  -- Any role may notify. This secret proves, once, that a notification comes from an enqueue.
  token text not null,
  kinds jsonb,
  by_kind jsonb,
  primary key (process_id, ticket)
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
create index offer_queue on pgqueue.offer (queue, offered_at);
