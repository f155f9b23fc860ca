-- The next chunk of a bulk action, as {ids, next: a cursor or null, lastId}; see find_jobs.
-- Later chunks pass the first one's `lastId` in their filter, to leave out jobs enqueued since.
-- It leaves out compensations that are under way, since they have the tags of the job that they undo.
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
    'ids', array(
      select given.id from unnest(v_ids) with ordinality given (id, position)
      -- `offset 0` keeps this a look-up by id for each job.
      where not exists (select from pgqueue.job where id = given.id::bigint and compensates_id is not null offset 0)
      order by position
    ),
    'next', v_next, 'lastId', (select last_value::text from pgqueue.job_id)
  );
end $$;
