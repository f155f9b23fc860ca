-- What workers did, in buckets of 10 and of 60 seconds. It does not depend on any job being kept.
create table pgqueue.history (
  starts_at timestamptz not null,
  completed bigint not null,
  retried bigint not null,
  dead bigint not null,
  -- Attempts of any outcome, and their total waits and run times.
  attempts bigint not null,
  wait_ms float8 not null,
  longest_wait_ms float8 not null,
  run_ms float8 not null,
  seconds integer not null,
  -- Empty for the sum of all queues, which keeps that chart cheap however many there are.
  queue text collate "C" not null,
  primary key (seconds, starts_at, queue)
) with (fillfactor = 70);
