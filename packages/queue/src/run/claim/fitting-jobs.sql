-- How many of these locked jobs a claim may take, or null for all. It stops where it has used up
-- `p_bytes`, or before a job on its last attempt that would not get one of the `p_free` slots: a
-- crash must not spend a last attempt in a buffer.
create or replace function pgqueue.fitting_jobs(
  p_tids tid[], p_free integer, p_bytes bigint, p_max_attempts integer
) returns integer
language plpgsql as $$
begin
  return (
    select position - 1
    from (
      select
        t.position,
        j.attempt + 1 >= coalesce(j.max_attempts, p_max_attempts) as is_last_attempt,
        sum(j.payload_bytes) over (order by t.position) - j.payload_bytes as bytes_before
      from unnest(p_tids) with ordinality t (tid, position)
      join pgqueue.job j on j.ctid = t.tid
    ) batch
    where bytes_before >= p_bytes or (is_last_attempt and position > p_free)
    order by position
    limit 1
  );
end $$;
