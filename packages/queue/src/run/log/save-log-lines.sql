-- Adds lines to jobs' logs, and keeps the latest `p_most` of each. A job may have ended meanwhile, and
-- the lines of one that is gone are dropped. It never waits for a lock, and returns the ids that it had
-- to skip.
create or replace function pgqueue.save_log_lines(p_lines jsonb, p_most integer) returns json
language plpgsql :index_plans as $$
declare
  v_ids bigint[] := array(select distinct (line ->> 'id')::bigint from jsonb_array_elements(p_lines) line);
  v_live bigint[];
  v_ended bigint[];
begin
  v_live := array(select id from pgqueue.job where id = any (v_ids) for no key update skip locked);
  v_ended := array(select id from pgqueue.ended_job where id = any (v_ids) for no key update skip locked);
  perform pgqueue.mark_side_rows(v_live || v_ended);

  insert into pgqueue.job_log (job_id, ticket, process_id, position, logged_at, attempt, message)
  select
    (line ->> 'id')::bigint, (line ->> 'ticket')::bigint, (line ->> 'process')::integer,
    (line ->> 'position')::integer, clock_timestamp() - (line ->> 'ageMs')::float8 * interval '1 ms',
    (line ->> 'attempt')::integer, (line ->> 'message')::json
  from jsonb_array_elements(p_lines) with ordinality given (line, place)
  where (line ->> 'id')::bigint = any (v_live || v_ended)
  order by place
  on conflict do nothing;

  delete from pgqueue.job_log
  where ctid = any (array(
    select old.ctid from unnest(v_live || v_ended) saved (id), lateral (
      select l.ctid from pgqueue.job_log l where l.job_id = saved.id order by l.number desc offset p_most
    ) old
  ));

  return to_json(array(
    select id::text from pgqueue.jobs where id = any (v_ids) and id <> all (v_live || v_ended)
  ));
end $$;
