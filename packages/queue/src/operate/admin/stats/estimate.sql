-- The number of jobs that `p_sampled` rows in a sample of `p_percent` stand for. With `p_above`, it
-- is null unless the true number is surely above that: the sample has four standard deviations and four
-- pages more than so many jobs would give, even if they filled whole pages of 60.
create or replace function pgqueue.estimate(p_sampled bigint, p_percent real, p_above integer default null)
returns bigint
language sql immutable as $$
  select case
    when p_above is null or p_sampled > p_above * p_percent / 100 + 4 * sqrt(60 * p_above * p_percent / 100) + 4 * 60
    then (p_sampled * 100 / p_percent)::bigint
  end
$$;
