create table pgqueue.schedule (
  name text collate "C" primary key,
  -- Ticks before this moment are dealt with. Once a process has seen the row, it is the next tick.
  due_at timestamptz not null,
  last_tick timestamptz,
  cron text collate "C" not null,
  time_zone text collate "C" not null,
  missed text collate "C" not null,
  queue text collate "C" not null,
  payload json not null,
  -- As insert_with_options reads them.
  options jsonb not null,
  -- For a decorator's schedule, the declaration that it was made from.
  declaration jsonb,
  -- Set while no live process declares it. It does not fire, but keeps its place for a restart.
  undeclared_at timestamptz
) with (autovacuum_vacuum_scale_factor = 0.2, vacuum_index_cleanup = on, vacuum_truncate = off);

-- Schedules that agree in all four columns have the same ticks, which are worked out once.
create index schedule_due on pgqueue.schedule (due_at, cron, time_zone, missed)
  where undeclared_at is null;
create index schedule_declared on pgqueue.schedule (name) where declaration is not null;
