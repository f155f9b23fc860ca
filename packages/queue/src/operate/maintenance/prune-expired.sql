-- Deletes the rows of a table whose indexed `expires_at` has passed, in chunks until `p_deadline`.
-- `p_cursor` is the expiry, in microseconds, before which it is already pruned. Rows that an
-- enqueue or a claim has locked are left for a later sweep from the front.
create or replace function pgqueue.prune_expired(
  p_table regclass, p_cursor bigint, p_deadline timestamptz, out cursor bigint, out more boolean
)
language plpgsql as $$
declare
  -- A flow takes its nodes with it, so its chunks are smaller.
  v_is_flow boolean := p_table = 'pgqueue.flow'::regclass;
  v_limit integer := case when v_is_flow then 100 else 2000 end;
  v_from timestamptz := pgqueue.from_micros(coalesce(p_cursor, 0));
  v_chunk record;
begin
  loop
    execute format($chunk$
      with removed as (
        delete from %1$s
        where ctid = any (array(
          select ctid from %1$s where expires_at between $1 and now()
          order by expires_at
          limit $2
          for update skip locked
        ))
        returning expires_at, %2$s as flow_id
      )
      select count(*) = $2 as is_full, max(expires_at) as last, array_agg(flow_id) as flow_ids
      from removed
    $chunk$, p_table, case when v_is_flow then 'id' else 'null::bigint' end)
    into v_chunk using v_from, v_limit;

    if v_is_flow and v_chunk.flow_ids is not null then
      delete from pgqueue.flow_node where flow_id = any (v_chunk.flow_ids);
    end if;
    v_from := coalesce(v_chunk.last, v_from);
    more := v_chunk.is_full;
    exit when not more or clock_timestamp() > p_deadline;
  end loop;
  cursor := pgqueue.to_micros(v_from);
end $$;
