-- The number that stands for a queue's name in the indexes job_ready and job_grouped. Queries give
-- both: the hash for the index, and the name in case two queues should ever have the same hash.
create or replace function pgqueue.hash_of(p_queue text) returns bigint
language sql immutable as $$
  select hashtextextended(p_queue, 0)
$$;

-- Whether a worker takes jobs of a kind. `p_kinds` has its kinds as keys, or is null if it takes all.
-- As a `case`, this does not make the planner expect few rows.
create or replace function pgqueue.has_kind(p_kinds jsonb, p_kind text) returns boolean
language sql immutable as $$
  select case when p_kinds is null then true else p_kinds ? p_kind end
$$;

-- A job's id as JSON, for replies that hold many. It is a number while JavaScript can read that exactly,
-- because JSON.parse takes ten times as long over a short string.
create or replace function pgqueue.id_json(p_id bigint) returns text
language sql immutable as $$
  select case when p_id <= :max_safe_integer then p_id::text else '"' || p_id::text || '"' end
$$;

-- The last id that was drawn, or 0. Unlike the sequence itself, this view needs no grant beyond USAGE.
create or replace function pgqueue.last_job_id() returns bigint
language sql stable as $$
  select coalesce(s.last_value, 0) from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  join pg_sequences s on (s.schemaname, s.sequencename) = (n.nspname, c.relname)
  where c.oid = 'pgqueue.job_id'::regclass
$$;

-- Results travel as JSON text inside jsonb strings, since jsonb itself refuses NUL.
create or replace function pgqueue.result_of(p_result jsonb) returns json
language sql stable as $$
  select case when jsonb_typeof(p_result) = 'string' then (p_result #>> '{}')::json end
$$;

-- The number of an ordering key's line. An index on one number is several times cheaper than one on
-- three texts. If two keys ever had the same number, their jobs would share a line and still keep their
-- order.
create or replace function pgqueue.line_of(p_queue text, p_group text, p_key text) returns bigint
language sql immutable as $$
  select hashtextextended(p_key, hashtextextended(p_group, hashtextextended(p_queue, 0)))
$$;

-- The place of the job at the front of an ordering key's line.
create or replace function pgqueue.first_place(p_line bigint) returns bigint
language plpgsql stable as $$
begin
  return (select line_place from pgqueue.job where line = p_line order by line_place limit 1);
end $$;

-- The public state of a job in the live table, given the first place in its ordering key's line.
-- The job in that place keeps its gate until the next claim, but it waits for no other job.
create or replace function pgqueue.state_in_line(p_job pgqueue.job, p_first_place bigint) returns text
language sql stable as $$
  select case
    when p_job.cancelling then 'cancelled'
    when p_job.completion is not null then 'completed'
    when p_job.process_id is not null then 'running'
    when p_job.gate in ('flow', 'key') then 'blocked'
    -- With `=`, a job behind no gate gives null here, and Postgres goes on to look up the first place.
    when p_job.gate is not distinct from 'order' and p_job.line_place > p_first_place then 'blocked'
    when p_job.run_at > statement_timestamp() then case when p_job.parked then 'blocked' else 'scheduled' end
    else 'ready'
  end
$$;

-- Once this is inlined, the first place is looked up only for a job behind that gate.
create or replace function pgqueue.state_of(p_job pgqueue.job) returns text
language sql stable as $$
  select pgqueue.state_in_line(p_job, pgqueue.first_place(p_job.line))
$$;
