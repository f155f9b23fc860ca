-- The last five minutes of each queue that did anything in them, as a JSON array of Activity.
-- The newest bucket is one that every process has had time to add to.
create or replace function pgqueue.read_activity() returns json
language plpgsql stable :pinned_plans as $$
declare
  c_last constant timestamptz := to_timestamp((pgqueue.epoch_ms(now()) / 1000 - 14) / 10 * 10);
  c_first constant timestamptz := c_last - interval '290 seconds';
begin
  return to_json(array(
    select json_build_object(
      'queue', queue,
      'completed', json_object_agg(date_part('epoch', starts_at - c_first)::integer / 10, completed),
      'failed', sum(retried + dead)
    )
    from pgqueue.history
    where seconds = 10 and starts_at between c_first and c_last and queue <> ''
    group by queue
  ));
end $$;
