-- Format 1 could delete a claim while one of its jobs was still running, and nothing would find that
-- job again. This gives each such job a claim and a process, which a poll or a rescue then clears.
with restored as (
  insert into pgqueue.claim (process_id, ticket, queue, job_ids)
  select j.process_id, j.ticket, min(j.queue), array_agg(j.id)
  from pgqueue.job j
  where j.process_id > 0
    and not exists (select from pgqueue.claim c where (c.process_id, c.ticket) = (j.process_id, j.ticket))
  group by j.process_id, j.ticket
  on conflict do nothing
  returning process_id
)
insert into pgqueue.process (id, lease_ms, short_lease_ms, lost) overriding system value
select distinct process_id, 0, 0, true from restored
where not exists (select from pgqueue.process p where p.id = restored.process_id)
on conflict do nothing;
