-- Replaces a queue's stored state. After ten minutes with no hint, no limit and no job that needs
-- it, the state goes, and the queue's claims are plain again.
create or replace function pgqueue.save_queue(p_state pgqueue.queue_state, p_tid tid, p_has_swept boolean)
returns void
language plpgsql as $$
begin
  if p_has_swept and p_state.hinted_at < now() - interval '10 min'
    and p_state.turns = '{}' and p_state.limits = '{}' and p_state.running_total is null and p_state.wake_at is null
  then
    if not pgqueue.awaits_state(p_state.queue) and pgqueue.first_gated(p_state.queue, 'order') is null then
      delete from pgqueue.queue_state where ctid = p_tid;
      return;
    end if;
  end if;

  p_state.version := p_state.version + 1;
  with replaced as (delete from pgqueue.queue_state where ctid = p_tid)
  insert into pgqueue.queue_state select (p_state).*;
end $$;
