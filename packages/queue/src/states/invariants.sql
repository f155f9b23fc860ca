-- What holds for gates and lines; see check.sql.

create or replace function pgqueue.broken_line_has_head()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, 'It is first of its ordering key, but has not been let through, and no hint says so.',
    'The jobs of that key are stuck. Enqueue any job with the same key, which starts them again.'
  from (select distinct on (line) id, line, gate from pgqueue.job where line is not null order by line, line_place) first
  where gate = 'order'
    and not exists (select from (select unnest(lines) as line from pgqueue.order_hint) hinted where hinted.line = first.line)
$$;

create or replace function pgqueue.broken_only_head_may_run()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, 'It may run, although another job of its ordering key comes first.',
    'Jobs of that key may overlap or run out of order. Check their effects, and cancel this one if it must not run yet.'
  from (
    select id, gate, row_number() over (partition by line order by line_place, id) as position
    from pgqueue.job where line is not null
  ) placed
  where position > 1 and gate is null
$$;

create or replace function pgqueue.broken_gate_fits()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, format('It is behind the gate %s, which does not follow from its row.', quote_nullable(gate)),
    'It may start too early, or never. Give it a new start with "update", or cancel it.'
  from pgqueue.job
  -- A job that has come due stays behind the gate 'timer' until the next claim.
  where process_id is null and gate is distinct from pgqueue.gate_for(
    group_key, run_at, case when gate = 'timer' then '-infinity'::timestamptz else run_at end, line_place, gate
  )
$$;

create or replace function pgqueue.broken_follower_has_predecessor()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, 'It waits for an earlier job with its unique key, but there is none.',
    'It will never start. Cancel it, and enqueue it again if it must run.'
  from (
    select id from pgqueue.job where gate = 'key'
    except select follower_id from pgqueue.job
    except select job_id from pgqueue.job_hint
  ) stuck
$$;
