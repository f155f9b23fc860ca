-- Tells whoever watches these jobs, on commit, to look at them again.
create or replace function pgqueue.announce(p_ids bigint[]) returns void
language sql as $$
  select pgqueue.notify_ids('pgqueue:job', p_ids)
$$;
