-- Tells whoever watches these jobs, on commit, to look at them again.
create or replace function pgqueue.announce(p_ids bigint[]) returns void
language plpgsql as $$
begin
  -- 300 ids of 19 digits fit in one notification.
  for i in 1 .. coalesce(cardinality(p_ids), 0) by 300 loop
    perform pg_notify('pgqueue:job', array_to_string(p_ids[i:i + 299], ','));
  end loop;
end $$;
