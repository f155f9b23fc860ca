-- What lets a running job be taken back from an owner that has died; see check.sql.

create or replace function pgqueue.broken_running_job_has_claim()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, format('No claim of process %s lists it.', process_id),
    'If its process dies, nothing runs it again. Unless it ends by itself, enqueue it again and delete its row in "job".'
  from (
    select id, process_id, ticket from pgqueue.job where process_id is not null
    except
    select unnest(job_ids), process_id, ticket from pgqueue.claim
  ) unlisted
$$;

-- A reader has a negative id, and a receipt for each job in place of a lease.
create or replace function pgqueue.broken_running_job_has_lease()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select j.id,
    case when j.process_id > 0 then format('Its process %s has no lease.', j.process_id) else 'Its reader has no receipt.' end,
    'Nothing will run it again. Enqueue it again, and delete its row in "job".'
  from pgqueue.job j
  where j.process_id is not null
    and not exists (select from pgqueue.process p where p.id = j.process_id)
    and not exists (select from pgqueue.receipt r where (r.job_id, r.ticket) = (j.id, j.ticket))
$$;

create or replace function pgqueue.broken_stopped_worker_is_gone()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint, format('The queue "%s" keeps the options of a worker that was made in code and has stopped.', name),
    'Its limits still hold for SQL readers. Make a worker for it, and stop that again.'
  from (
    select name from pgqueue.declaration where definition ? 'isTransient'
    union select queue from pgqueue.policy where declared ? 'isTransient'
    except select name from pgqueue.declaration where id in (select unnest(declaration_ids) from pgqueue.process)
  ) left_behind
$$;

create or replace function pgqueue.broken_offer_is_unused()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select c.job_ids[1], format('Process %s still offers the ticket of its claim.', process_id),
    'The next enqueue that takes the offer fails. Delete the row in "offer".'
  from pgqueue.offer join pgqueue.claim c using (process_id, ticket)
$$;
