-- How many running jobs belong to a process whose lease is over, as {queue: jobs}. Only a live process
-- rescues them, so they stay running for as long as there is none.
create or replace function pgqueue.count_orphans() returns json
language plpgsql stable :pinned_plans as $$
begin
  return (
    select coalesce(json_object_agg(queue, jobs), '{}')
    from (
      select c.queue, count(*) as jobs
      from pgqueue.process p
      join pgqueue.claim c on c.process_id = p.id
      cross join lateral (
        select from pgqueue.job j
        where j.id = any (c.job_ids) and j.process_id = c.process_id and j.ticket = c.ticket
          and j.cancelling is not true
        -- `offset 0` keeps this a look-up by id for each claim.
        offset 0
      ) owned
      where not pgqueue.holds_lease(p)
      group by c.queue
    ) counted
  );
end $$;
