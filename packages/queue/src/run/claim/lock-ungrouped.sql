-- Locks up to `p_limit` due jobs of a priority that are in no group. See lock_ready.
create or replace function pgqueue.lock_ungrouped(
  p_queue text, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, inout priority_cursors jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean
)
language plpgsql as $$
declare
  v_cursor jsonb := priority_cursors #> '{lanes,""}';
  c_after_time constant timestamptz := pgqueue.from_micros(coalesce((v_cursor ->> 0)::bigint, 0));
  c_after_id constant bigint := coalesce((v_cursor ->> 1)::bigint, 0);
  v_has_last_attempt boolean;
  v_fitting integer;
begin
  select array_agg(ctid), coalesce(sum(payload_bytes), 0), bool_or(attempt + 1 >= coalesce(max_attempts, p_max_attempts))
  into tids, bytes, v_has_last_attempt
  from (
    select ctid, payload_bytes, attempt, max_attempts from pgqueue.job
    where queue_hash = pgqueue.hash_of(p_queue) and queue = p_queue and priority = p_priority and group_key = ''
      and (run_at, id) > (c_after_time, c_after_id) and run_at <= p_now
      and gate is null and process_id is null
    order by run_at, id
    limit p_limit
    for update skip locked
  ) due;

  if bytes > p_bytes or (v_has_last_attempt and cardinality(tids) > p_free) then
    v_fitting := pgqueue.fitting_jobs(tids, p_free, p_bytes, p_max_attempts);
    tids := coalesce(tids[:v_fitting], tids);
  end if;
  cut := v_fitting is not null;
  -- `tids` is null when nothing was due, and `=` would then make `more` null instead of false.
  more := cut or cardinality(tids) is not distinct from p_limit;

  if cardinality(tids) > 0 then
    v_cursor := pgqueue.cursor_after(tids[cardinality(tids)]);
  end if;
  if not more then
    v_cursor := pgqueue.cursor_when_drained(v_cursor, p_now);
  end if;
  priority_cursors := jsonb_set(priority_cursors, '{lanes,""}', coalesce(v_cursor, '[0, "0"]'));
end $$;
