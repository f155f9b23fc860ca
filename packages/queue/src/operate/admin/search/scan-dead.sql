-- A queue's next dead jobs after `p_id`, by id. With `p_group` it may leave out other groups' jobs.
-- Sorts are off, since the planner would otherwise read all of the queue's jobs through dead_job_end,
-- and sort them for each page.
create or replace function pgqueue.scan_dead(
  p_queue text, p_group text, p_oldest_first boolean, p_id bigint, p_limit integer
) returns setof pgqueue.dead_job
language plpgsql stable set enable_sort = off set enable_incremental_sort = off as $$
declare
  c_last_id constant bigint := 9223372036854775807;
  c_small_group constant integer := 3000;
  v_ids bigint[];
begin
  -- A group's index has no order, so it serves only a group whose jobs can all be read for each page.
  if p_group is not null and (
    select count(*) from (
      select from pgqueue.dead_job where group_key = p_group and group_key > '' limit c_small_group
    ) counted
  ) < c_small_group then
    -- With a plain `queue =`, the planner may choose an index that has every group's jobs.
    v_ids := array(select id from pgqueue.dead_job where group_key = p_group and group_key > '' and queue || '' = p_queue);
    return query
      select job.*
      from (
        select id from unnest(v_ids) id
        where p_id is null or case when p_oldest_first then id > p_id else id < p_id end
        order by case when p_oldest_first then id else -id end limit p_limit
      ) page
      -- `offset 0` keeps this a look-up by id for each job, in the page's order.
      cross join lateral (select * from pgqueue.dead_job where id = page.id offset 0) job;
  elsif p_oldest_first then
    -- Here and below, the queue is given as a range of (queue, id). With `queue =`, the planner could
    -- get the order from the primary key, and read every other queue's jobs on the way.
    return query
      select * from pgqueue.dead_job where (queue, id) > (p_queue, coalesce(p_id, 0)) and queue <= p_queue
      order by queue, id limit p_limit;
  else
    return query
      select * from pgqueue.dead_job where (queue, id) < (p_queue, coalesce(p_id, c_last_id)) and queue >= p_queue
      order by queue desc, id desc limit p_limit;
  end if;
end $$;
