-- The next chunk of a bulk action, as {ids, next: a cursor or null, lastId}; see find_jobs.
-- Later chunks pass the first one's `lastId` in their filter, to leave out jobs enqueued since.
create or replace function pgqueue.match_jobs(p_filter jsonb, p_cursor jsonb, p_limit integer)
returns json
language plpgsql stable :pinned_plans as $$
declare
  v_found record;
  v_ids text[] := '{}';
  v_next jsonb;
begin
  for v_found in select * from pgqueue.find_jobs(p_filter, p_cursor, p_limit) loop
    if v_found.id is not null then
      v_ids := v_ids || v_found.id::text;
    end if;
    if v_found.id is null or cardinality(v_ids) = p_limit then
      v_next := v_found.next;
    end if;
  end loop;
  return json_build_object(
    'ids', v_ids, 'next', v_next, 'lastId', (select last_value::text from pgqueue.job_id)
  );
end $$;
