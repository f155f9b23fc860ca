-- What shared values and the throttler's counts rely on; see check.sql.

-- A reply has a line for each value, and an empty one for none.
create or replace function pgqueue.broken_shared_value_is_one_line()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint, format('The stored text of %s values is empty or has a line break.', count(*)),
    'Reads of them fail. Delete their rows in "shared_value", and write values only through SharedValues.'
  from pgqueue.shared_value where value = '' or strpos(value, e'\n') > 0
  having count(*) > 0
$$;

create or replace function pgqueue.broken_hit_count_fits()
returns table (job_id bigint, detail text, advice text)
language sql stable as $$
  select null::bigint, format('The counts of %s throttled keys differ from their hits, or expire before them.', count(*)),
    'Those keys may get too many requests or too few. Delete their rows in "hit_count".'
  from pgqueue.hit_count
  where total <> (select coalesce(sum(hit), 0) from unnest(hits) hit) or cardinality(hits) <> cardinality(ends)
    or expires_at < any (ends || blocked_until)
  having count(*) > 0
$$;
