create table pgqueue.flow (
  -- That of its first job.
  id bigint primary key,
  -- Jobs that have neither completed nor been cancelled.
  unfinished integer not null,
  expires_at timestamptz
) with (fillfactor = 70);
create index flow_expiry on pgqueue.flow (expires_at) where expires_at is not null;

-- A flow's graph. It outlives the jobs, so that results reach later jobs whatever their keepFor.
create table pgqueue.flow_node (
  job_id bigint primary key,
  flow_id bigint not null,
  -- Parents that have not completed.
  waiting_for integer not null,
  name text not null,
  queue text collate "C" not null,
  parent_ids bigint[] not null,
  child_ids bigint[] not null,
  -- 'completed' or 'cancelled'. Null until then, also while the job is dead.
  outcome text,
  result json,
  -- Why the value that the handler returned could not be stored.
  result_error text
) with (fillfactor = 50);
create index flow_node_flow on pgqueue.flow_node (flow_id);
