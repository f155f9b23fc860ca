-- Rules for a whole queue (an empty group_key) or for one of its groups.
create table pgqueue.policy (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  paused_until timestamptz,
  -- From the handler: {maxAttempts, keepMs, limits}.
  declared jsonb not null default '{}',
  -- Limits set at run time. A JSON null lifts the handler's limit.
  overrides jsonb not null default '{}',
  primary key (queue, group_key)
);

-- Starts that count against a rate limit, in buckets of a hundredth of its window.
create table pgqueue.rate_bucket (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  started_by timestamptz not null,
  starts integer not null,
  expires_at timestamptz not null,
  primary key (queue, group_key, started_by)
) with (fillfactor = 50);
create index rate_bucket_expiry on pgqueue.rate_bucket (expires_at);
