-- Sends job ids on a channel, separated by commas. 300 ids of 19 digits fit in one notification.
create or replace function pgqueue.notify_ids(p_channel text, p_ids bigint[]) returns void
language plpgsql as $$
begin
  for i in 1 .. coalesce(cardinality(p_ids), 0) by 300 loop
    perform pg_notify(p_channel, array_to_string(p_ids[i:i + 299], ','));
  end loop;
end $$;
