-- The number of jobs that `p_sampled` rows in a sample of `p_percent` stand for. With `p_above`, it
-- is null unless the true number is surely above that: the estimate is double, from dozens of pages.
create or replace function pgqueue.estimate(p_sampled bigint, p_percent real, p_above integer default null)
returns bigint
language sql immutable as $$
  select case when p_above is null or (p_sampled >= 2000 and p_sampled * 100 / p_percent > 2 * p_above)
    then (p_sampled * 100 / p_percent)::bigint
  end
$$;
