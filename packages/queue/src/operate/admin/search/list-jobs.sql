-- One page of the jobs that match a filter, as {jobs, next: a cursor or null}; see find_jobs.
-- A page ends early once it holds 2 MiB.
create or replace function pgqueue.list_jobs(p_filter jsonb, p_cursor jsonb, p_limit integer)
returns json
language plpgsql stable :pinned_plans as $$
declare
  v_found record;
  v_jobs json[] := '{}';
  v_bytes bigint := 0;
  v_last jsonb;
  v_next jsonb;
begin
  -- One more than the page holds shows whether there is another page.
  for v_found in select * from pgqueue.find_jobs(p_filter, p_cursor, p_limit + 1) loop
    if v_found.id is null then
      v_next := v_found.next;
    elsif cardinality(v_jobs) = p_limit or v_bytes > 2 * 1024 * 1024 then
      v_next := v_last;
      exit;
    else
      v_jobs := array_append(v_jobs, pgqueue.describe_job(v_found.id));
      v_bytes := v_bytes + octet_length(v_jobs[cardinality(v_jobs)]::text);
      v_last := v_found.next;
    end if;
  end loop;
  return json_build_object('jobs', v_jobs, 'next', v_next);
end $$;
