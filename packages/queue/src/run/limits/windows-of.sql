-- The windows of a stored rate limit, which is one {max, per, name?} or a list of them.
--
-- `budget` is what rate_bucket has in its column `queue`. A queue's longest unnamed window counts under
-- the queue's own name, so its starts go on counting when `per` changes.
create or replace function pgqueue.windows_of(p_queue text, p_rate jsonb)
returns table (budget text, name text, max_starts integer, per_ms bigint)
language sql immutable as $$
  select
    case
      when name is not null then pgqueue.shared_budget(name, per)
      when per = max(per) filter (where name is null) over () then p_queue
      else p_queue || chr(31) || per::text
    end,
    name, max, per
  from jsonb_to_recordset(case jsonb_typeof(p_rate) when 'object' then '[]' || p_rate when 'array' then p_rate end)
    w (max integer, per bigint, name text)
$$;
