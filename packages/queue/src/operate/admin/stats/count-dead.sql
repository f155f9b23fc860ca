-- Counts a queue's dead jobs, up to `p_cap`. Sorts are off for the reason that scan_dead gives.
create or replace function pgqueue.count_dead(p_queue text, p_cap integer) returns bigint
language plpgsql stable set enable_sort = off set enable_incremental_sort = off as $$
begin
  return (
    select count(*) from (
      -- With `queue =`, the planner may walk the primary key through every other queue's jobs.
      select from pgqueue.dead_job where queue between p_queue and p_queue order by queue, id limit p_cap
    ) counted
  );
end $$;
