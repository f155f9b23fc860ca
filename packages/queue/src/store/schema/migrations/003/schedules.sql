-- A tick gets a job only from `start_at` to `end_at`, and while `runs` is below `max_runs`. `runs` counts
-- only under such a limit. `due_at` is null once no tick is left. `runs_by_hand` lets a
-- second "Run now" from the same view be told from the first.
alter table pgqueue.schedule
  add column start_at timestamptz,
  add column end_at timestamptz,
  add column max_runs integer,
  add column runs integer not null default 0,
  add column runs_by_hand integer not null default 0,
  alter due_at drop not null;
