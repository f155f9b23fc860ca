-- What keeps the jobs of an ordering key moving, one at a time; see check.sql.

create or replace function pgqueue.broken_line_has_head()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select id, 'It is first of its ordering key, but has not been let through, and no hint says so.',
    'The jobs of that key are stuck. Enqueue any job with the same key, which starts them again.'
  from (select distinct on (line) id, line, line_place from pgqueue.job where line is not null order by line, line_place) first
  where line_place > 0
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
