alter table pgqueue.message
  add column queue text collate "C",
  -- Set if it was sent by a key: that unique key, and its group.
  add column job_key text collate "C",
  add column job_group text collate "C",
  -- With `orEnqueue`: the payload and the stored options of the job to make for it.
  add column or_payload json,
  add column or_options jsonb,
  -- How many jobs in a row have ended with it unread, and without receiving any of its name.
  add column misses integer,
  -- Its job has ended, and it stays there.
  add column is_left boolean;

-- The counts of a step's children are still the sums of its rows, but a child that ends now adds to any row
-- that is not locked. The step '' has the sums of all the steps, unless the first is from an earlier release.
alter table pgqueue.child_count
  -- Children that have ended, and are being compensated.
  add column undoing integer not null default 0,
  add column fails_fast boolean,
  -- A child has ended, and the step is not known to have taken its answer.
  add column has_news boolean not null default true;

alter table pgqueue.child_outcome
  -- It was retried by hand after this outcome, and has completed with `result`.
  add column has_completed_since boolean,
  add column tags text[],
  -- The child was erased, but an undo of its parent would need this row.
  add column is_erased boolean;

-- Set while the job, a child, counts as `undoing`.
alter table pgqueue.compensation add column parent_id bigint, add column parent_step text collate "C";
