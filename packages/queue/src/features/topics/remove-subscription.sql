-- Removes a subscription, and returns whether there was one. Returns null if a live process declares
-- it, since that process would put it back.
create or replace function pgqueue.remove_subscription(p_queue text, p_pattern text) returns json
language plpgsql :pinned_plans as $$
begin
  perform pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0);
  if exists (
    select from pgqueue.leased_declaration
    where kind = 'subscription' and definition ->> 'queue' = p_queue and definition ->> 'pattern' = p_pattern
  ) then
    return null;
  end if;
  delete from pgqueue.subscription where pattern = p_pattern and queue = p_queue and ended_at is null;
  return to_json(found);
end $$;
