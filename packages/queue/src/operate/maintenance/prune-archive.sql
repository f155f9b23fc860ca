-- Deletes expired jobs from the archive, with their steps, in chunks until `p_deadline`.
-- `p_cursors` maps each queue to the expiry, in microseconds, before which it is already pruned.
-- Without it, the queues are looked up and read from the front, past every dead index entry.
create or replace function pgqueue.prune_archive(
  p_cursors jsonb, p_deadline timestamptz, out cursors jsonb, out more boolean
)
language plpgsql as $$
declare
  c_chunk constant integer := 2000;
  v_now timestamptz := clock_timestamp();
  v_queue text;
  v_from timestamptz;
  v_chunk record;
begin
  more := false;
  cursors := p_cursors;
  if cursors is null then
    cursors := '{}';
    -- Backwards, since the last entry of a queue is the least likely to be dead.
    v_queue := (select queue from pgqueue.archive_batch order by queue desc, expires_at desc limit 1);
    while v_queue is not null loop
      cursors := cursors || jsonb_build_object(v_queue, 0);
      v_queue := (
        select queue from pgqueue.archive_batch where queue < v_queue
        order by queue desc, expires_at desc limit 1
      );
    end loop;
  end if;

  -- The queue that is furthest behind goes first.
  for v_queue, v_from in
    select key, pgqueue.from_micros(value::bigint) from jsonb_each_text(cursors) order by 2
  loop
    loop
      with batch as (
        delete from pgqueue.archive_batch
        where ctid = any (array(
          select tid from (
            select ctid as tid, sum(size) over (order by expires_at, id) - size as jobs_before
            from pgqueue.archive_batch
            where queue = v_queue and expires_at between v_from and v_now
            order by expires_at, id
            limit c_chunk
          ) oldest
          where jobs_before < c_chunk
        ))
        returning expires_at, size, job_ids
      ), removed as (
        delete from pgqueue.archived_job
        where id = any (array(select unnest(job_ids) from batch)) and expires_at <= v_now
        returning id, has_steps
      )
      select coalesce(sum(size), 0) >= c_chunk as is_full, max(expires_at) as last,
        (select array_agg(id) from removed where has_steps) as step_ids
      into v_chunk
      from batch;

      if v_chunk.step_ids is not null then
        delete from pgqueue.step where job_id = any (v_chunk.step_ids);
      end if;
      v_from := coalesce(v_chunk.last, v_from);
      more := v_chunk.is_full and clock_timestamp() > p_deadline;
      exit when more or not v_chunk.is_full;
    end loop;
    cursors := cursors || jsonb_build_object(v_queue, pgqueue.to_micros(v_from));
    exit when more;
  end loop;
end $$;
