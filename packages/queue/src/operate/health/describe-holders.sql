-- The ten that have held the vacuum horizon longest, as a JSON array of HorizonHolder.
create or replace function pgqueue.describe_holders() returns json
language sql stable as $$
  with holder as materialized (select * from pgqueue.horizon_holders())
  select coalesce(json_agg(described), '[]')
  from (
    select
      h.kind, h.pid, h.name, h.state,
      greatest(0, pgqueue.next_xid() - h.xid) as "transactionsBehind",
      h.started_at is not null as exact,
      round(1000 * date_part('epoch', clock_timestamp() - coalesce(
        h.started_at, (select marked_at from pgqueue.maintainer where h.xid < marked_xid)
      ))) as "heldMs"
    from holder h
    -- Every snapshot needs the oldest writer's id. Without a start time, blame only the writer.
    where h.started_at is not null or h.is_own_xid
      or h.xid not in (select xid from holder where is_own_xid)
    order by "heldMs" desc nulls last, h.xid
    limit 10
  ) described
$$;
