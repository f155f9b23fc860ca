-- How long a process should wait for a moment on the database's clock, but at most a day.
create or replace function pgqueue.ms_until(p_time timestamptz) returns integer
language sql as $$
  select case when p_time is not null then
    ceil(1000 * greatest(0, least(86400,
      date_part('epoch', p_time) - date_part('epoch', clock_timestamp()))))::integer
  end
$$;
