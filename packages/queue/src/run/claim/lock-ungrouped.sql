-- Locks up to `p_limit` due jobs of a priority at which no group has work. See lock_ready.
create or replace function pgqueue.lock_ungrouped(
  p_queue text, p_priority integer, p_now timestamptz, p_limit integer, p_free integer,
  p_bytes bigint, p_max_attempts integer, inout priority_cursors jsonb,
  out tids tid[], out bytes bigint, out cut boolean, out more boolean
)
language plpgsql as $$
declare
  v_cursor jsonb := priority_cursors #> '{lanes,""}';
  v_has_last_attempt boolean;
  v_fitting integer;
begin
  select array_agg(tid), coalesce(sum(due.bytes), 0), bool_or(is_last_attempt)
  into tids, bytes, v_has_last_attempt
  from pgqueue.due_in_lane(p_queue, p_priority, '', v_cursor, p_now, p_limit, p_max_attempts) due;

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
