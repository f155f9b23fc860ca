-- One of a round's tasks: prunes what `p_target` names, from `p_cursor` or else from the front.
create or replace function pgqueue.prune(
  p_target text, p_cursor jsonb, p_deadline timestamptz, out cursor jsonb, out more boolean
)
language plpgsql as $$
begin
  more := false;
  case p_target
    when 'receipts' then
      perform pgqueue.expire_all_receipts();
    when 'pauses' then
      -- No index finds these rows, so they are pruned only in a sweep, which is a round without
      -- cursors.
      if p_cursor is null then
        perform pgqueue.prune_pauses(), pgqueue.prune_windows();
      end if;
      cursor := '0';
    when 'subscriptions' then
      perform pgqueue.prune_subscriptions();
    when 'dead' then
      select pruned.cursors, pruned.more into cursor, more from pgqueue.prune_dead(p_cursor, p_deadline) pruned;
    when 'messages' then
      select to_jsonb(pruned.cursor), pruned.more into cursor, more
      from pgqueue.prune_segments(p_cursor::bigint, p_deadline) pruned;
    when 'archive' then
      select pruned.cursors, pruned.more into cursor, more
      from pgqueue.prune_archive(p_cursor, p_deadline) pruned;
    else
      select to_jsonb(pruned.cursor), pruned.more into cursor, more
      from pgqueue.prune_expired(('pgqueue.' || p_target)::regclass, p_cursor::bigint, p_deadline) pruned;
  end case;
end $$;
