-- Gives each hinted ordering key that has no head its next job. The caller holds the queue's lock,
-- so no two jobs of a key are ever admitted together. A hint commits with the enqueue or the finish
-- that made it necessary, so none is missed. Returns whether hints are left.
create or replace function pgqueue.admit_heads(p_queue text, p_now timestamptz) returns boolean
language plpgsql as $$
declare
  v_hint_ids bigint[];
  v_watched bigint[];
  v_admitted integer;
begin
  v_hint_ids := array(
    select id from (
      select id, sum(keys) over (order by id) - keys as keys_before
      from (
        select id, cardinality(ordering_keys) as keys from pgqueue.order_hint
        where queue = p_queue order by id limit 500
      ) oldest
    ) counted
    where keys_before < 4000
  );

  with hint as (
    delete from pgqueue.order_hint where queue = p_queue and id = any (v_hint_ids)
    returning group_keys, ordering_keys
  ), admitted as (
    update pgqueue.job set
      -- Dated now, the job lands ahead of the cursors.
      run_at = greatest(run_at, p_now),
      gate = pgqueue.gate_for(group_key, run_at, p_now)
    where id = any (array(
      select first.id
      from (
        select distinct k.group_key collate "C", k.ordering_key collate "C"
        from hint, unnest(hint.group_keys, hint.ordering_keys) k (group_key, ordering_key)
      ) keys (group_key, ordering_key)
      cross join lateral (
        select j.id, j.gate from pgqueue.job j
        where j.queue = p_queue and j.group_key = keys.group_key
          and j.ordering_key = keys.ordering_key and j.order_seq is not null
        order by (j.gate is not distinct from 'order'), j.order_seq
        limit 1
      ) first
      where first.gate = 'order'
    ))
    returning id, watched
  )
  select count(*), array_agg(id) filter (where watched) into v_admitted, v_watched from admitted;

  if v_admitted > 0 then
    perform pgqueue.wake(p_queue, p_now), pgqueue.announce(v_watched);
  end if;
  return exists (select from pgqueue.order_hint where queue = p_queue);
end $$;
