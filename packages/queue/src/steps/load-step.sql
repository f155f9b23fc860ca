-- A stored step as {json, sleepMs}, or null. `json` is the result's text, or null if it had none.
create or replace function pgqueue.load_step(p_id bigint, p_name text) returns json
language plpgsql :pinned_plans as $$
begin
  return (
    select json_build_object(
      'json', result::text,
      'sleepMs', ceil(1000 * extract(epoch from wake_at - clock_timestamp()))
    )
    from pgqueue.step
    where job_id = p_id and name = p_name
  );
end $$;
