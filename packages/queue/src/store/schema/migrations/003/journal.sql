-- A job's rows of `step` are its journal; see entry.ts. `kind` is now always set, and may also be 'note'.
alter table pgqueue.step
  -- 'open', 'lost', 'done' or 'failed'. Null in a row from before the journal, which journal_of reads.
  add column state text,
  add column position integer,
  add column is_optional boolean,
  add column is_raw boolean,
  add column is_provisional boolean,
  add column lag_ms integer,
  add column failures integer,
  add column error json,
  add column key_name text,
  add column begun_at timestamptz;

-- Why it was set aside, as a JSON string: it does not fit the schema of the receive that came to it.
alter table pgqueue.message add column misfit json;

-- Once its job has many unread messages: at most how many, with this one.
alter table pgqueue.message add column backlog integer;
