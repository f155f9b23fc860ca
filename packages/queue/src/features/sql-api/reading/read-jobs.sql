-- Public: takes up to `max_jobs` due jobs, which nobody else gets for `visibility`.
--
-- Each job has a lease of its own, in `receipt`. A reader has a negative process id and no row in
-- `process`, so neither rescues, elections nor the list of processes know about it.
create or replace function pgqueue.read_jobs(
  queue text, visibility interval default '30 s', max_jobs integer default 1
) returns table (
  id bigint, receipt uuid, payload json, attempt integer, max_attempts integer, "group" text,
  meta jsonb, created_at timestamptz, expires_at timestamptz
)
language plpgsql :pinned_plans as $$
declare
  c_most_bytes constant bigint := 64 * 2 ^ 20;
  -- close_reads may look at every job of a claim each time that one is finished.
  c_largest_claim constant integer := 100;
  c_process constant integer := -pg_backend_pid();
  v_queue text := pgqueue.checked_queue_name(queue);
  v_visible_ms bigint := pgqueue.checked_interval(visibility, 'read_jobs.visibility', 1);
  v_left integer := pgqueue.checked_integer(coalesce(to_jsonb(max_jobs), 'null'), 'read_jobs.max_jobs', 1, 1000);
  v_now timestamptz := clock_timestamp();
  v_state record;
  v_cursors jsonb := '{}';
  v_suspect boolean;
  v_claim record;
  v_expires_at timestamptz;
  v_taken integer;
  v_bytes bigint := 0;
  v_misses integer := 0;
begin
  if current_setting('transaction_isolation') not like 'read %' then
    perform pgqueue.refuse('INVALID_STATE',
      'read_jobs needs READ COMMITTED: an older snapshot would let it exceed the queue''s limits.');
  end if;

  select * into v_state from pgqueue.reader_state(v_queue, v_now);
  if v_state.has_expired then
    perform pgqueue.expire_receipts(v_queue);
    v_now := clock_timestamp();
    select * into v_state from pgqueue.reader_state(v_queue, v_now);
  end if;
  -- Readers poll, and an idle poll should not take the lock of a queue that has rules.
  if v_state.is_paused or not ((v_state.first_at <= v_now) is true or pgqueue.is_worth_reading(v_queue, v_now)) then
    return;
  end if;
  v_suspect := v_state.has_suspect;
  -- A cursor lets a plain queue be claimed the short way. It is at the front of its lane, since no
  -- wake-up would rewind it for a job that commits late.
  if v_state.first_at is not null then
    v_cursors := jsonb_build_object(v_state.first_priority, '{"turn": "", "lanes": {"": [0, "0"]}}'::jsonb);
  end if;

  -- A claim looks at only a few groups, so one that finds nothing may not be the end.
  loop
    v_claim := pgqueue.claim_for_reader(
      c_process, v_queue, case when v_suspect then 1 else least(v_left, c_largest_claim) end, v_suspect,
      v_state.declared, v_cursors
    );
    v_cursors := v_claim.cursors;
    if v_claim.job_ids is null then
      v_misses := v_misses + 1;
      exit when not (v_claim.more or v_suspect) or v_misses >= 32;
    else
      v_expires_at := clock_timestamp() + v_visible_ms * interval '1 ms';
      return query
      with taken as (
        select j.*, gen_random_uuid() as receipt_id
        from unnest(v_claim.job_ids) claimed (job_id)
        -- `offset 0` keeps this a look-up by primary key, in the order of the claim.
        cross join lateral (select * from pgqueue.job j where j.id = claimed.job_id offset 0) j
        where j.compensates_id is null
      ), stored as (
        insert into pgqueue.receipt (id, job_id, process_id, ticket, queue, expires_at, makes_room)
        select
          t.receipt_id, t.id, c_process, t.ticket, v_queue, v_expires_at,
          v_claim.is_limited or t.ordering_key is not null
        from taken t
      )
      select
        t.id, t.receipt_id, t.payload, t.attempt, coalesce(t.max_attempts, t.handler_max_attempts),
        nullif(t.group_key, '') collate "default", coalesce(t.meta, '{}'), t.created_at, v_expires_at
      from taken t;
      get diagnostics v_taken = row_count;
      if v_taken < cardinality(v_claim.job_ids) then
        perform pgqueue.pass_over_compensations(c_process, v_claim.job_ids);
      end if;

      v_left := v_left - v_taken;
      -- A job that may have been killing workers goes out alone.
      exit when v_left = 0 or v_suspect or not v_claim.more;
      v_bytes := v_bytes + (select sum(j.payload_bytes) from pgqueue.job j where j.id = any (v_claim.job_ids));
      exit when v_bytes >= c_most_bytes;
    end if;
    v_suspect := false;
  end loop;
end $$;
