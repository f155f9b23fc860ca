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
