-- A move that a transaction could not make, since another had locked the job. A claim makes it later.
create table pgqueue.job_hint (
  job_id bigint not null,
  xid xid8 not null default pg_current_xact_id(),
  queue text collate "C" not null,
  move text not null check (move in ('unblock', 'resume', 'cancel'))
) with (
  autovacuum_vacuum_scale_factor = 0,
  autovacuum_vacuum_threshold = 2000,
  vacuum_truncate = off,
  toast.vacuum_truncate = off
);
alter table pgqueue.job_hint replica identity full;
create index job_hint_writer on pgqueue.job_hint (queue, xid);
create index job_hint_cancel on pgqueue.job_hint (job_id) where move = 'cancel';

-- The lowest place at which a job has joined one of the lines, if any has.
alter table pgqueue.order_hint add column first_place bigint;

-- The place of a line's last head. A line has one only while an old snapshot makes it slow to read
-- from the front; see admit_heads.
create table pgqueue.line_cursor (
  line bigint not null,
  id bigint generated always as identity,
  place bigint not null check (place > 0),
  expires_at timestamptz not null,
  primary key (line, id)
) with (vacuum_truncate = off);
create index line_cursor_expiry on pgqueue.line_cursor (expires_at);
