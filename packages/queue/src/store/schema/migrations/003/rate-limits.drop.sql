-- A budget had buckets for each of its windows, and now has one ledger for all; see rate-limits.sql.
-- `total` is the sum of a row's `starts` and those of all earlier rows of its budget and group.
-- Its rows are no longer rewritten.
alter table pgqueue.rate_bucket add column total bigint, reset (fillfactor);

-- The longest window has counted all starts. A queue's stood under its own name, and its others under
-- the name, chr(31) and the window's length. A named one stood under chr(31), the length, ' ' and the name.
with bucket as (
  delete from pgqueue.rate_bucket
  returning *, substring(queue from '^\x1f(\d+) ')::bigint as per_ms,
    regexp_replace(queue, '^\x1f\d+ ', chr(31)) as budget
), longest as (
  select * from (
    select *, max(per_ms) over (partition by budget, group_key) as longest_ms from bucket
    where strpos(queue, chr(31)) <= 1
  ) windows
  where per_ms is not distinct from longest_ms
)
insert into pgqueue.rate_bucket (queue, group_key, started_by, starts, total, expires_at)
select
  budget, group_key, counted_at, sum(starts),
  sum(sum(starts)) over (partition by budget, group_key order by counted_at), max(expires_at)
-- A bucket was dated by its end, which may be hours away.
from longest, least(started_by, now() + interval '1 s') counted_at
group by budget, group_key, counted_at;

alter table pgqueue.rate_bucket alter total set not null;
