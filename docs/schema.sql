-- Every table as the migrations leave it. This is for reading: "npx pg-queue migrate" installs the schema.
-- Do not edit it. After a change to a migration, run: npm run ts -- scripts/schema/main.ts

create sequence pgqueue.job_id;

create sequence pgqueue.lock_token;

create sequence pgqueue.read_ticket;

create table pgqueue.archive_batch (
  expires_at timestamp with time zone not null,
  id bigint not null generated always as identity,
  size integer not null,
  queue text collate "C" not null,
  job_ids bigint[] not null,
  constraint archive_batch_pkey PRIMARY KEY (queue, expires_at, id)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
alter table pgqueue.archive_batch alter job_ids set storage external;

create table pgqueue.channel_segment (
  last_id bigint not null,
  previous_id bigint not null,
  previous_in_channel bigint not null,
  expires_at timestamp with time zone not null,
  pending_from xid8 not null,
  channel text collate "C" not null,
  key text collate "C" not null,
  payloads text,
  pending_also xid8[],
  constraint channel_segment_pkey PRIMARY KEY (channel, last_id)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  toast_tuple_target=8160,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
alter table pgqueue.channel_segment alter payloads set storage external;
CREATE INDEX channel_segment_expiry ON pgqueue.channel_segment (expires_at);
CREATE INDEX channel_segment_key ON pgqueue.channel_segment (channel, key, last_id);

create table pgqueue.child_count (
  parent_id bigint not null,
  id bigint not null generated always as identity,
  counted_at timestamp with time zone not null default clock_timestamp(),
  total integer not null default 0,
  completed integer not null default 0,
  dead integer not null default 0,
  cancelled integer not null default 0,
  step text collate "C" not null,
  undoing integer not null default 0,
  fails_fast boolean,
  has_news boolean not null default true,
  constraint child_count_pkey PRIMARY KEY (parent_id, step, id)
) with (
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX child_count_news ON pgqueue.child_count (parent_id)
  WHERE has_news;

create table pgqueue.child_outcome (
  parent_id bigint not null,
  job_id bigint not null,
  state text not null,
  result json,
  error text,
  has_completed_since boolean,
  tags text[],
  is_erased boolean,
  constraint child_outcome_pkey PRIMARY KEY (parent_id, job_id)
);
CREATE INDEX child_outcome_tags ON pgqueue.child_outcome USING gin (tags)
  WHERE tags IS NOT NULL;

create table pgqueue.claim (
  process_id integer not null,
  ticket bigint not null,
  queue text collate "C" not null,
  start_by timestamp with time zone,
  job_ids bigint[] not null,
  unrecorded integer,
  constraint claim_pkey PRIMARY KEY (process_id, ticket)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
alter table pgqueue.claim alter job_ids set storage external;
CREATE INDEX claim_queue ON pgqueue.claim (queue);

create table pgqueue.compensation (
  job_id bigint not null,
  runner_id bigint not null,
  parent_id bigint,
  parent_step text collate "C",
  constraint compensation_pkey PRIMARY KEY (job_id),
  constraint compensation_runner_id_key UNIQUE (runner_id)
);

create table pgqueue.death_listener (
  queue text collate "C" not null,
  deaths_of text collate "C" not null,
  constraint death_listener_pkey PRIMARY KEY (queue)
);
CREATE INDEX death_listener_source ON pgqueue.death_listener (deaths_of);

create table pgqueue.declaration (
  id integer not null generated always as identity,
  kind text collate "C" not null,
  name text collate "C" not null,
  definition jsonb not null,
  constraint declaration_pkey PRIMARY KEY (id)
);
CREATE INDEX declaration_name ON pgqueue.declaration (kind, name);

create table pgqueue.ended_job (
  id bigint not null,
  run_at timestamp with time zone not null,
  created_at timestamp with time zone not null,
  started_at timestamp with time zone,
  ended_at timestamp with time zone not null,
  expires_at timestamp with time zone,
  attempt integer not null,
  handler_max_attempts integer,
  priority smallint not null,
  state text collate "C" not null,
  queue text collate "C" not null,
  group_key text collate "C" not null,
  payload json not null,
  result json,
  result_error text,
  max_attempts integer,
  keep_ms bigint,
  meta jsonb,
  dedupe_key text collate "C",
  ordering_key text collate "C",
  flow_id bigint,
  errors jsonb,
  progress json,
  has_steps boolean,
  tags text[],
  hold_ms bigint,
  version integer,
  parent_id bigint,
  parent_step text collate "C",
  must_compensate boolean,
  compensates_id bigint,
  deadline timestamp with time zone,
  has_side_rows boolean,
  kind text collate "C",
  backoff jsonb
) partition by LIST (state);

create table pgqueue.archived_job partition of pgqueue.ended_job (
  constraint archived_job_expires CHECK (expires_at IS NOT NULL) NOT VALID,
  constraint archived_job_pkey PRIMARY KEY (id)
) FOR VALUES IN ('completed', 'cancelled') with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
CREATE INDEX archived_job_cancelled ON pgqueue.archived_job (queue, id)
  WHERE state = 'cancelled'::text;
CREATE INDEX archived_job_key ON pgqueue.archived_job (ltrim(dedupe_key, 'c0123456789'::text), queue, group_key, id)
  WHERE dedupe_key IS NOT NULL;

create table pgqueue.dead_job partition of pgqueue.ended_job (
  constraint dead_job_pkey PRIMARY KEY (id),
  constraint dead_job_stays CHECK (expires_at IS NULL AND result IS NULL) NOT VALID
) FOR VALUES IN ('dead');
CREATE INDEX dead_job_end ON pgqueue.dead_job (queue, ended_at);
CREATE INDEX dead_job_group ON pgqueue.dead_job (group_key)
  WHERE group_key > ''::text;
CREATE INDEX dead_job_key ON pgqueue.dead_job (ltrim(dedupe_key, 'c0123456789'::text), queue, group_key, id)
  WHERE dedupe_key IS NOT NULL;
CREATE INDEX dead_job_queue ON pgqueue.dead_job (queue, id);

create table pgqueue.flow (
  id bigint not null,
  unfinished integer not null,
  expires_at timestamp with time zone,
  constraint flow_count CHECK (unfinished >= 0) NOT VALID,
  constraint flow_pkey PRIMARY KEY (id)
) with (
  fillfactor=70
);
CREATE INDEX flow_expiry ON pgqueue.flow (expires_at)
  WHERE expires_at IS NOT NULL;

create table pgqueue.flow_node (
  job_id bigint not null,
  flow_id bigint not null,
  waiting_for integer not null,
  name text not null,
  queue text collate "C" not null,
  parent_ids bigint[] not null,
  child_ids bigint[] not null,
  outcome text,
  result json,
  result_error text,
  tags text[],
  constraint flow_node_pkey PRIMARY KEY (job_id),
  constraint flow_node_state CHECK (waiting_for >= 0 AND (outcome = ANY ('{completed,cancelled}'::text[]))) NOT VALID
) with (
  fillfactor=50
);
CREATE INDEX flow_node_flow ON pgqueue.flow_node (flow_id);
CREATE INDEX flow_node_tags ON pgqueue.flow_node USING gin (tags)
  WHERE tags IS NOT NULL;

create table pgqueue.history (
  starts_at timestamp with time zone not null,
  completed bigint not null,
  retried bigint not null,
  dead bigint not null,
  attempts bigint not null,
  wait_ms double precision not null,
  longest_wait_ms double precision not null,
  run_ms double precision not null,
  seconds integer not null,
  queue text collate "C" not null,
  constraint history_pkey PRIMARY KEY (seconds, starts_at, queue)
) with (
  fillfactor=70
);

create table pgqueue.hit_count (
  key bigint not null,
  resets_at timestamp with time zone not null,
  blocked_until timestamp with time zone,
  expires_at timestamp with time zone not null,
  total integer not null,
  hits integer[] not null,
  ends timestamp with time zone[] not null,
  constraint hit_count_pkey PRIMARY KEY (key)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.05,
  fillfactor=70,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX hit_count_expiry ON pgqueue.hit_count (expires_at);

create table pgqueue.installed (
  migrations integer not null,
  revision integer not null,
  oldest_supported_revision integer not null,
  checksum text not null,
  replaced_checksums text[] not null
);
alter table pgqueue.installed replica identity full;

create table pgqueue.job (
  id bigint not null default nextval('pgqueue.job_id'::regclass),
  run_at timestamp with time zone not null,
  created_at timestamp with time zone not null,
  queue_hash bigint not null,
  attempt integer not null default 0,
  payload_bytes integer not null,
  priority smallint not null default 0,
  queue text collate "C" not null,
  group_key text collate "C" not null default ''::text,
  gate text collate "C",
  process_id integer,
  handler_max_attempts integer,
  ticket bigint,
  started_at timestamp with time zone,
  handler_keep_ms bigint,
  payload json not null,
  max_attempts integer,
  keep_ms bigint,
  meta jsonb,
  dedupe_key text collate "C",
  ordering_key text collate "C",
  line bigint,
  line_place bigint,
  flow_id bigint,
  errors jsonb,
  crashes integer,
  progress json,
  has_steps boolean,
  watched boolean,
  cancelling boolean,
  completion jsonb,
  counted boolean,
  tags text[],
  hold_ms bigint,
  follower_id bigint,
  parked boolean,
  version integer,
  parent_id bigint,
  parent_step text collate "C",
  must_compensate boolean,
  compensates_id bigint,
  deadline timestamp with time zone,
  former_key text collate "C",
  has_side_rows boolean,
  kind text collate "C",
  backoff jsonb,
  constraint job_pkey PRIMARY KEY (id)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.02,
  autovacuum_vacuum_threshold=10000,
  fillfactor=42,
  toast.autovacuum_vacuum_cost_delay=0,
  toast.autovacuum_vacuum_scale_factor=0.02,
  toast.autovacuum_vacuum_threshold=10000,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
CREATE INDEX job_former_key ON pgqueue.job (former_key, queue, group_key)
  WHERE former_key IS NOT NULL;
CREATE INDEX job_gated ON pgqueue.job (queue, gate, run_at, id)
  WHERE gate IS NOT NULL;
CREATE INDEX job_gated_in_group ON pgqueue.job (group_key, queue_hash, gate, run_at)
  WHERE gate IS NOT NULL AND group_key > ''::text;
CREATE INDEX job_grouped ON pgqueue.job (queue_hash, priority, group_key, run_at, id)
  WHERE gate IS NULL AND group_key > ''::text;
CREATE INDEX job_order ON pgqueue.job (line, line_place)
  WHERE line IS NOT NULL;
CREATE INDEX job_ready ON pgqueue.job (queue_hash, priority, run_at, id)
  WHERE gate IS NULL AND group_key = ''::text;
CREATE INDEX job_stopping ON pgqueue.job (cancelling, deadline)
  WHERE cancelling OR deadline IS NOT NULL;
CREATE UNIQUE INDEX job_dedupe ON pgqueue.job (dedupe_key, queue, group_key)
  WHERE dedupe_key IS NOT NULL;

create table pgqueue.job_hint (
  job_id bigint not null,
  xid xid8 not null default pg_current_xact_id(),
  queue text collate "C" not null,
  move text not null,
  constraint job_hint_move_check CHECK (move = ANY (ARRAY['unblock'::text, 'resume'::text, 'cancel'::text]))
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
alter table pgqueue.job_hint replica identity full;
CREATE INDEX job_hint_cancel ON pgqueue.job_hint (job_id)
  WHERE move = 'cancel'::text;
CREATE INDEX job_hint_writer ON pgqueue.job_hint (queue, xid);

create table pgqueue.job_log (
  job_id bigint not null,
  ticket bigint not null,
  process_id integer not null,
  "position" integer not null,
  number bigint not null generated always as identity,
  logged_at timestamp with time zone not null,
  attempt integer not null,
  message json not null,
  constraint job_log_pkey PRIMARY KEY (job_id, process_id, ticket, "position")
);

create table pgqueue.job_tag (
  tag text collate "C" not null,
  job_id bigint not null,
  constraint job_tag_pkey PRIMARY KEY (tag, job_id)
) with (
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX job_tag_job ON pgqueue.job_tag (job_id);

create table pgqueue.kept_input (
  job_id bigint not null,
  inputs json not null,
  constraint kept_input_pkey PRIMARY KEY (job_id)
);

create table pgqueue.key_hold (
  dedupe_key text collate "C" not null,
  queue text collate "C" not null,
  group_key text collate "C" not null,
  job_id bigint not null,
  hold_ms bigint not null,
  expires_at timestamp with time zone not null default 'infinity'::timestamp with time zone,
  constraint key_hold_pkey PRIMARY KEY (dedupe_key, queue, group_key)
) with (
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX key_hold_expiry ON pgqueue.key_hold (expires_at);
CREATE INDEX key_hold_job ON pgqueue.key_hold (job_id);

create table pgqueue.lane (
  queue_hash bigint not null,
  group_hash bigint not null,
  round bigint not null,
  turn bigint,
  wake_at timestamp with time zone,
  idle_since timestamp with time zone,
  from_at timestamp with time zone not null,
  from_id bigint not null,
  priority smallint not null,
  queue text collate "C" not null,
  group_key text collate "C" not null
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.02,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
alter table pgqueue.lane replica identity full;
CREATE INDEX lane_idle ON pgqueue.lane (queue_hash, idle_since)
  WHERE idle_since IS NOT NULL;
CREATE INDEX lane_newest ON pgqueue.lane (group_hash, priority, round DESC);
CREATE INDEX lane_turn ON pgqueue.lane (queue_hash, priority, turn)
  WHERE turn IS NOT NULL;
CREATE INDEX lane_wake ON pgqueue.lane (queue_hash, wake_at)
  WHERE wake_at IS NOT NULL;

create table pgqueue.lane_hint (
  queue text collate "C" not null,
  xid xid8 not null default pg_current_xact_id(),
  groups text[],
  priorities smallint[],
  run_ats timestamp with time zone[],
  timer_at timestamp with time zone,
  stopped text[],
  changed text
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
alter table pgqueue.lane_hint replica identity full;
alter table pgqueue.lane_hint alter groups set storage external;
alter table pgqueue.lane_hint alter run_ats set storage external;
alter table pgqueue.lane_hint alter stopped set storage external;
CREATE INDEX lane_hint_writer ON pgqueue.lane_hint (queue, xid);

create table pgqueue.line_cursor (
  line bigint not null,
  id bigint not null generated always as identity,
  place bigint not null,
  expires_at timestamp with time zone not null,
  constraint line_cursor_pkey PRIMARY KEY (line, id),
  constraint line_cursor_place_check CHECK (place > 0)
) with (
  vacuum_truncate=off
);
CREATE INDEX line_cursor_expiry ON pgqueue.line_cursor (expires_at);

create table pgqueue.lock_request (
  token bigint not null,
  call bigint not null,
  since timestamp with time zone not null,
  process_id integer not null,
  holds boolean not null,
  key text collate "C" not null,
  constraint lock_request_pkey PRIMARY KEY (key, token)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);

create table pgqueue.maintainer (
  process_id integer,
  owns_tables boolean not null default false,
  marked_xid bigint not null default 0,
  marked_at timestamp with time zone not null default '-infinity'::timestamp with time zone,
  maintained_at timestamp with time zone not null default now(),
  failing_tasks jsonb not null default '{}'::jsonb
) with (
  fillfactor=20
);
alter table pgqueue.maintainer replica identity full;
CREATE UNIQUE INDEX maintainer_single_row ON pgqueue.maintainer ((true));

create table pgqueue.message (
  job_id bigint not null,
  id bigint not null generated always as identity,
  sent_at timestamp with time zone not null default clock_timestamp(),
  name text collate "C" not null,
  key text collate "C",
  payload json not null,
  misfit json,
  backlog integer,
  queue text collate "C",
  job_key text collate "C",
  job_group text collate "C",
  or_payload json,
  or_options jsonb,
  misses integer,
  is_left boolean,
  constraint message_pkey PRIMARY KEY (job_id, name, id)
) with (
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX message_backlog ON pgqueue.message (job_id, id)
  WHERE backlog IS NOT NULL;

create table pgqueue.message_key (
  job_id bigint not null,
  key text collate "C" not null,
  constraint message_key_pkey PRIMARY KEY (job_id, key)
);

create table pgqueue.offer (
  ticket bigint not null,
  offered_at timestamp with time zone not null,
  keep_ms bigint not null,
  process_id integer not null,
  max_attempts integer not null,
  version integer not null,
  queue text collate "C" not null,
  sender text not null,
  channel text not null,
  token text not null,
  kinds jsonb,
  by_kind jsonb,
  constraint offer_pkey PRIMARY KEY (process_id, ticket)
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX offer_queue ON pgqueue.offer (queue, offered_at);

create table pgqueue.order_hint (
  queue text collate "C" not null,
  id bigint not null generated always as identity,
  lines bigint[] not null,
  xid xid8 default pg_current_xact_id(),
  group_hashes integer[],
  first_place bigint,
  constraint order_hint_pkey PRIMARY KEY (queue, id)
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
alter table pgqueue.order_hint alter lines set storage external;
CREATE INDEX order_hint_writer ON pgqueue.order_hint (queue, xid)
  WHERE xid IS NOT NULL;

create table pgqueue.pending_message (
  ordinal bigint not null generated always as identity,
  xid xid8 not null default pg_current_xact_id(),
  keep_ms bigint not null,
  channel text collate "C" not null,
  key text collate "C" not null,
  payload text not null,
  held_at timestamp with time zone not null default statement_timestamp()
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=1000,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
alter table pgqueue.pending_message replica identity full;
CREATE INDEX pending_message_xid ON pgqueue.pending_message (channel, xid);
CREATE CONSTRAINT TRIGGER renumber AFTER INSERT ON pgqueue.pending_message DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pgqueue.renumber_pending_message();

create table pgqueue.policy (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  paused_until timestamp with time zone,
  declared jsonb not null default '{}'::jsonb,
  overrides jsonb not null default '{}'::jsonb,
  constraint policy_pkey PRIMARY KEY (queue, group_key)
);

create table pgqueue.process (
  id integer not null generated always as identity,
  started_at timestamp with time zone not null default clock_timestamp(),
  renewed_at timestamp with time zone not null default clock_timestamp(),
  lease_ms bigint not null,
  short_lease_ms bigint not null,
  lock_server timestamp with time zone,
  lost boolean not null default false,
  listener text,
  details jsonb not null default '{}'::jsonb,
  declaration_ids integer[] not null default '{}'::integer[],
  offered_queues text[],
  constraint process_pkey PRIMARY KEY (id)
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=500,
  fillfactor=20
);

create table pgqueue.queue_state (
  queue text collate "C" not null,
  version bigint not null,
  round bigint not null,
  turns jsonb not null,
  wake_at timestamp with time zone,
  next_xid xid8 not null,
  open_xids xid8[] not null,
  hinted_at timestamp with time zone not null,
  put_off_from bigint,
  timer_at timestamp with time zone,
  seen_timer_at timestamp with time zone not null,
  seen_timer_id bigint not null,
  limits jsonb not null,
  running_total integer,
  running jsonb,
  started text[],
  full_lanes jsonb not null,
  recount_at timestamp with time zone,
  sweep_at timestamp with time zone not null,
  swept_priority integer,
  swept_group text collate "C",
  passed_by bigint,
  constraint queue_state_pkey PRIMARY KEY (queue, version)
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.autovacuum_vacuum_scale_factor=0,
  toast.autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  toast_tuple_target=8160,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
alter table pgqueue.queue_state alter full_lanes set storage external;
alter table pgqueue.queue_state alter running set storage external;
alter table pgqueue.queue_state alter started set storage external;

create table pgqueue.rate_bucket (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  started_by timestamp with time zone not null,
  starts integer not null,
  expires_at timestamp with time zone not null,
  total bigint not null,
  constraint rate_bucket_pkey PRIMARY KEY (queue, group_key, started_by)
);
CREATE INDEX rate_bucket_expiry ON pgqueue.rate_bucket (expires_at);

create table pgqueue.receipt (
  id uuid not null default gen_random_uuid(),
  job_id bigint not null,
  ticket bigint not null,
  expires_at timestamp with time zone not null,
  process_id integer not null,
  makes_room boolean not null,
  queue text collate "C" not null,
  last_job_id bigint,
  constraint receipt_pkey PRIMARY KEY (id)
) with (
  autovacuum_vacuum_scale_factor=0,
  autovacuum_vacuum_threshold=2000,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX receipt_expiry ON pgqueue.receipt (queue, expires_at);

create table pgqueue.replaced_payload (
  job_id bigint not null,
  replaced_at timestamp with time zone not null,
  constraint replaced_payload_pkey PRIMARY KEY (job_id)
);

create table pgqueue.schedule (
  name text collate "C" not null,
  due_at timestamp with time zone,
  last_tick timestamp with time zone,
  cron text collate "C" not null,
  time_zone text collate "C" not null,
  missed text collate "C" not null,
  queue text collate "C" not null,
  payload json not null,
  options jsonb not null,
  declaration jsonb,
  undeclared_at timestamp with time zone,
  start_at timestamp with time zone,
  end_at timestamp with time zone,
  max_runs integer,
  runs integer not null default 0,
  runs_by_hand integer not null default 0,
  constraint schedule_pkey PRIMARY KEY (name)
) with (
  autovacuum_vacuum_scale_factor=0.2,
  toast.vacuum_truncate=off,
  vacuum_index_cleanup=on,
  vacuum_truncate=off
);
CREATE INDEX schedule_declared ON pgqueue.schedule (name)
  WHERE declaration IS NOT NULL;
CREATE INDEX schedule_due ON pgqueue.schedule (due_at, cron, time_zone, missed)
  WHERE undeclared_at IS NULL;

create table pgqueue.shared_value (
  expires_at timestamp with time zone,
  key text collate "C" not null,
  value text not null,
  constraint shared_value_pkey PRIMARY KEY (key)
) with (
  autovacuum_vacuum_cost_delay=0,
  autovacuum_vacuum_scale_factor=0.05,
  fillfactor=80,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX shared_value_expiry ON pgqueue.shared_value (expires_at)
  WHERE expires_at IS NOT NULL;

create table pgqueue.shared_window (
  name text collate "C" not null,
  per_ms bigint not null,
  queue text collate "C" not null,
  constraint shared_window_pkey PRIMARY KEY (name, per_ms, queue)
);
CREATE INDEX shared_window_queue ON pgqueue.shared_window (queue);

create table pgqueue.step (
  job_id bigint not null,
  name text collate "C" not null,
  saved_at timestamp with time zone not null default clock_timestamp(),
  result json,
  wake_at timestamp with time zone,
  kind text,
  message_name text,
  child_ids bigint[],
  compensation text,
  state text,
  "position" integer,
  is_optional boolean,
  is_raw boolean,
  is_provisional boolean,
  lag_ms integer,
  failures integer,
  error json,
  key_name text,
  begun_at timestamp with time zone,
  constraint step_pkey PRIMARY KEY (job_id, name)
);
CREATE INDEX step_hold ON pgqueue.step (job_id)
  WHERE name = 'hold'::text;

create table pgqueue.step_failure (
  job_id bigint not null,
  name text collate "C" not null,
  attempts integer not null,
  failed_at timestamp with time zone not null,
  retry_at timestamp with time zone,
  error json not null,
  constraint step_failure_pkey PRIMARY KEY (job_id, name)
);

create table pgqueue.subscription (
  pattern text collate "C" not null,
  queue text collate "C" not null,
  regex text,
  created_at timestamp with time zone not null default clock_timestamp(),
  undeclared_at timestamp with time zone,
  ended_at timestamp with time zone,
  constraint subscription_pkey PRIMARY KEY (pattern, queue)
);
CREATE INDEX subscription_patterns ON pgqueue.subscription (pattern)
  WHERE regex IS NOT NULL AND ended_at IS NULL;

create table pgqueue.throttle (
  queue text collate "C" not null,
  group_key text collate "C" not null,
  key text collate "C" not null,
  job_id bigint not null,
  expires_at timestamp with time zone not null,
  constraint throttle_pkey PRIMARY KEY (queue, group_key, key)
);
CREATE INDEX throttle_expiry ON pgqueue.throttle (expires_at);

create table pgqueue.wait (
  job_id bigint not null,
  name text collate "C" not null,
  queue text collate "C" not null,
  since timestamp with time zone not null default clock_timestamp(),
  timeout_at timestamp with time zone,
  message_names text[] collate "C",
  constraint wait_pkey PRIMARY KEY (job_id, name)
) with (
  autovacuum_vacuum_scale_factor=0.05,
  toast.vacuum_truncate=off,
  vacuum_truncate=off
);
CREATE INDEX wait_queue ON pgqueue.wait (queue, job_id);
