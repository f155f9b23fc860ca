-- How many of the next jobs match a filter, and whose they are, as a MatchCount; see find_jobs.
create or replace function pgqueue.count_matches(p_filter jsonb, p_cursor jsonb) returns json
language plpgsql stable :pinned_plans as $$
declare
  v_matches json := pgqueue.match_jobs(p_filter, p_cursor, 2000);
  v_ids bigint[] := array(select json_array_elements_text(v_matches -> 'ids')::bigint);
begin
  return json_build_object('next', v_matches -> 'next', 'lastId', v_matches -> 'lastId', 'owners', array(
    select json_build_object('queue', queue, 'group', "group", 'count', count(*), 'ordered', count(ordering_key))
    from pgqueue.jobs where id = any (v_ids)
    group by queue, "group"
  ));
end $$;
