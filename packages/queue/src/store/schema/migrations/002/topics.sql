-- Which queues get a job for which topics.
create table pgqueue.subscription (
  -- A topic's name, or a pattern.
  pattern text collate "C" not null,
  queue text collate "C" not null,
  -- For a pattern: what it matches, as a regular expression for the topic's name followed by a dot.
  regex text,
  created_at timestamptz not null default clock_timestamp(),
  -- Set while no process declares it. It goes on collecting jobs.
  undeclared_at timestamptz,
  -- Set once it has left the code. The row stays, so that an old pod's restart does not make it look new.
  ended_at timestamptz,
  primary key (pattern, queue)
);
create index subscription_patterns on pgqueue.subscription (pattern)
  where regex is not null and ended_at is null;
