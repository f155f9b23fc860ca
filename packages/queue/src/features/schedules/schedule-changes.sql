-- What it takes to bring the stored schedules into line with those that live processes declare:
--   'store'  it is new, changed or declared again
--   'end'    its queue's handler runs without it, so it has left the code; or it is long forgotten
--   'rest'   nothing runs that could declare it, which may be a restart
create or replace function pgqueue.schedule_changes()
returns table (name text, action text, definition jsonb)
language sql stable as $$
  select * from (
    select
      coalesce(live.name, s.name),
      case
        when live.name is not null then
          case when s.declaration is distinct from live.definition or s.undeclared_at is not null then 'store' end
        when s.undeclared_at < now() - interval '30 days'
          or exists (select from pgqueue.live_declaration h where h.kind = 'handler' and h.name = s.queue)
          then 'end'
        when s.undeclared_at is null then 'rest'
      end as action,
      live.definition
    from (select * from pgqueue.live_declaration where kind = 'schedule') live
    full join (select * from pgqueue.schedule where declaration is not null) s on s.name = live.name
  ) compared
  where action is not null
$$;
