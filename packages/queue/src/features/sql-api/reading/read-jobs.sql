-- Public: takes up to `max_jobs` due jobs, which nobody else gets for `visibility`.
--
-- Each job is a claim of its own, with its lease in `receipt`. A reader has a negative process id
-- and no row in `process`, so neither rescues, elections nor the list of processes know about it.
create or replace function pgqueue.read_jobs(
  queue text, visibility interval default '30 s', max_jobs integer default 1
) returns table (
  id bigint, receipt uuid, payload json, attempt integer, max_attempts integer, "group" text,
  meta jsonb, created_at timestamptz, expires_at timestamptz
)
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant bigint := 64 * 2 ^ 20;
  c_process constant integer := -pg_backend_pid();
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'read_jobs.visibility', 1);
  v_cursors jsonb;
  v_suspect boolean;
  v_claim record;
  v_receipts uuid[] := '{}';
  v_bytes bigint := 0;
  v_misses integer := 0;
begin
  perform pgqueue.check_queue_name(queue);
  perform pgqueue.checked_integer(coalesce(to_jsonb(max_jobs), 'null'), 'read_jobs.max_jobs', 1, 1000);
  if current_setting('transaction_isolation') not like 'read %' then
    perform pgqueue.refuse('INVALID_STATE',
      'read_jobs needs READ COMMITTED: an older snapshot would let it exceed the queue''s limits.');
  end if;

  perform pgqueue.expire_receipts(queue);
  -- Readers poll, and an idle poll should not take the lock of a queue that has rules.
  if not pgqueue.is_worth_reading(queue) then
    return;
  end if;
  v_cursors := coalesce((select t.cursors from pgqueue.read_turn t where t.queue = read_jobs.queue), '{}');
  v_suspect := coalesce(pgqueue.first_gated(queue, 'suspect') <= clock_timestamp(), false);

  -- A claim looks at only a few groups, so one that finds nothing may not be the end.
  while cardinality(v_receipts) < max_jobs and v_bytes < c_most_bytes and v_misses < 32 loop
    v_claim := pgqueue.claim_for_reader(c_process, queue, v_visible_ms, v_suspect, v_cursors);
    v_cursors := v_claim.cursors;
    if v_claim.receipt is null then
      exit when not (v_claim.more or v_suspect);
      v_misses := v_misses + 1;
    else
      v_receipts := v_receipts || v_claim.receipt;
      v_bytes := v_bytes + v_claim.bytes;
      -- A job that may have been killing workers goes out alone.
      exit when v_suspect;
    end if;
    v_suspect := false;
  end loop;
  perform pgqueue.save_read_turn(queue, v_cursors);

  return query
  select
    j.id, r.id, j.payload, j.attempt, coalesce(j.max_attempts, j.handler_max_attempts),
    nullif(j.group_key, '') collate "default", coalesce(j.meta, '{}'), j.created_at, r.expires_at
  from unnest(v_receipts) with ordinality taken (receipt_id, position)
  -- `offset 0` keeps each of these a look-up by primary key, instead of a join that could read the
  -- table.
  cross join lateral (select * from pgqueue.receipt r where r.id = taken.receipt_id offset 0) r
  cross join lateral (select * from pgqueue.job j where j.id = r.job_id offset 0) j
  order by taken.position;
end $$;
