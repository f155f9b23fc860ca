-- Marks a job as completed, inside its handler's own transaction. It touches only that row, so the
-- transaction holds nothing that other jobs need. `p_result` is as in end_jobs. The COMMIT is sent with
-- this call, so only an error can stop it. It returns true.
create or replace function pgqueue.complete_owned(
  p_process integer, p_ticket bigint, p_id bigint, p_result jsonb, p_progress json
) returns json
-- One setting is enough for a look-up by primary key, and each costs every call.
language plpgsql set enable_seqscan = off as $$
begin
  update pgqueue.job set
    completion = coalesce(p_result, 'null'),
    progress = coalesce(p_progress, progress),
    former_key = coalesce(dedupe_key, former_key),
    dedupe_key = null
  where id = p_id and process_id = p_process and ticket = p_ticket and not pgqueue.is_cancelled(job);
  if not found then
    raise no_data_found using message = 'A job was cancelled or has another owner, so it cannot complete.';
  end if;
  return 'true';
end $$;

-- complete_owned for the jobs of a batch. `p_tickets` runs parallel to `p_ids`, and `p_results` and
-- `p_progress` map an id to JSON text. Plain jobs move to the archive at once, which spares them the
-- mark and also holds nothing that other jobs need.
create or replace function pgqueue.complete_batch(
  p_process integer, p_ids bigint[], p_tickets bigint[], p_results jsonb, p_progress jsonb
) returns void
language plpgsql :index_plans as $$
declare
  v_ended bigint[] := array(
    select unnest((pgqueue.end_plain_jobs(array_agg(id), p_process, array[ticket], p_results, false)).ids)
    from unnest(p_ids, p_tickets) given (id, ticket)
    where (p_progress ? id::text) is not true
    group by ticket
  );
begin
  if cardinality(v_ended) < cardinality(p_ids) then
    perform pgqueue.complete_owned(p_process, ticket, id, p_results -> id::text, (p_progress ->> id::text)::json)
    from unnest(p_ids, p_tickets) given (id, ticket)
    where id not in (select unnest(v_ended));
  end if;
end $$;
