-- Public: a row for each case in which the stored state breaks an invariant, and none if all is well.
-- An invariant is a stable function `broken_NAME()` in the folder of the feature that keeps it, and
-- the build lists them all. Stable functions cannot write, and share the snapshot of the statement that
-- calls them, so work that is under way never looks like a fault. No row quotes a payload or a key.
-- Each reads whole tables whose statistics are stale, where a nested loop could take hours.
create or replace function pgqueue.check()
returns table (invariant text, job_id bigint, detail text, advice text)
language plpgsql stable set jit = off set enable_nestloop = off as $$
begin
  foreach invariant in array :invariant_names loop
    return query execute format('select $1, * from pgqueue.%I() order by 2, 3', 'broken_' || invariant) using invariant;
  end loop;
end $$;

-- The same as a JSON array of BrokenInvariant, which stays short however much is broken.
create or replace function pgqueue.summarize_check() returns json
language sql stable as $$
  select coalesce(json_agg(broken order by invariant), '[]')
  from (
    select invariant, cases, min(advice) as advice,
      json_agg(json_build_object('jobId', job_id::text, 'detail', detail) order by position) as examples
    from (
      select *, count(*) over same as cases, row_number() over same as position
      from pgqueue.check()
      window same as (partition by invariant)
    ) numbered
    where position <= 5
    group by invariant, cases
  ) broken
$$;
