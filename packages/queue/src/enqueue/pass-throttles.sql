-- Returns `ids`, except that a throttled job gets the id of the job that began its key's window.
create or replace function pgqueue.pass_throttles(
  p_queue text, p_options jsonb, inout ids bigint[], p_now timestamptz
)
language plpgsql as $$
declare
  v_job record;
begin
  for v_job in
    select coalesce(queue, p_queue) as queue, coalesce(group_key, '') as group_key, key, window_ms, position
    from rows from (
      jsonb_to_recordset(p_options) as (queue text, group_key text, throttle_key text, throttle_ms bigint)
    ) with ordinality given (queue, group_key, key, window_ms, position)
    where key is not null
    -- Every caller locks the keys in this order, so two calls cannot deadlock.
    order by key collate "C", 1, 2, position
  loop
    ids[v_job.position] := pgqueue.pass_throttle(
      v_job.queue, v_job.group_key, v_job.key, v_job.window_ms, ids[v_job.position], p_now
    );
  end loop;
end $$;
