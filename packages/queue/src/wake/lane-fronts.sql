-- For each priority of a queue with waiting jobs: its first ungrouped job, due or not, and whether
-- any group has work. This reads from the front, past every dead index entry, so callers that
-- repeat it keep to a time budget.
create or replace function pgqueue.lane_fronts(p_queue text)
returns table (priority smallint, run_at timestamptz, id bigint, has_groups boolean)
language plpgsql stable as $$
declare
  c_hash constant bigint := pgqueue.hash_of(p_queue);
  v_first record;
  v_after integer := -32769;
begin
  loop
    select j.priority, j.group_key, j.run_at, j.id into v_first
    from pgqueue.job j
    where j.queue_hash = c_hash and j.queue = p_queue
      and j.priority > v_after and j.gate is null and j.process_id is null
    order by j.priority, j.group_key, j.run_at, j.id
    limit 1;
    exit when not found;

    priority := v_first.priority;
    run_at := case when v_first.group_key = '' then v_first.run_at end;
    id := case when v_first.group_key = '' then v_first.id end;
    has_groups := v_first.group_key <> '' or exists (
      select from pgqueue.job j
      where j.queue_hash = c_hash and j.queue = p_queue
        and j.priority = v_first.priority and j.group_key > ''
        and j.gate is null and j.process_id is null
    );
    return next;
    v_after := v_first.priority;
  end loop;
end $$;
