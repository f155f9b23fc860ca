alter table pgqueue.maintainer
  -- When a round last ran, to within ten seconds.
  add column maintained_at timestamptz not null default now(),
  -- The tasks whose last try failed: {task: {sqlState, failures, failedAt}}.
  add column failing_tasks jsonb not null default '{}';

-- Any process puts the row back after a TRUNCATE, and this keeps it the only one.
create unique index maintainer_single_row on pgqueue.maintainer ((true));
