-- Deletes expired jobs from the archive, with their steps and tags, in chunks until `p_deadline`.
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
  -- Changing a jsonb object copies it, so the new cursors are collected here and added at the end.
  v_queues text[] := '{}';
  v_micros bigint[] := '{}';
begin
  more := false;
  cursors := p_cursors;
  if cursors is null then
    -- Backwards, since the last entry of a queue is the least likely to be dead.
    with recursive listed (queue) as (
      (select queue from pgqueue.archive_batch order by queue desc, expires_at desc limit 1)
      union all
      select (
        select b.queue from pgqueue.archive_batch b where b.queue < listed.queue
        order by b.queue desc, b.expires_at desc limit 1
      )
      from listed where listed.queue is not null
    )
    select coalesce(jsonb_object_agg(queue, 0), '{}') into cursors from listed where queue is not null;
  end if;

  -- The queue that is furthest behind goes first.
  for v_queue, v_from in
    select key, since.at
    from jsonb_each_text(cursors), pgqueue.from_micros(value::bigint) since (at)
    -- Most queues have nothing to prune. `offset 0` keeps this one look-up for each.
    where exists (
      select from pgqueue.archive_batch where queue = key collate "C" and expires_at between since.at and v_now offset 0
    )
    order by since.at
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
        returning id, has_steps, tags
      )
      select coalesce(sum(size), 0) >= c_chunk as is_full, max(expires_at) as last,
        (select array_agg(id) from removed where has_steps or tags is not null) as forgotten_ids
      into v_chunk
      from batch;

      perform pgqueue.forget_jobs(v_chunk.forgotten_ids);
      v_from := coalesce(v_chunk.last, v_from);
      more := v_chunk.is_full and clock_timestamp() > p_deadline;
      exit when more or not v_chunk.is_full;
    end loop;
    v_queues := array_append(v_queues, v_queue);
    v_micros := array_append(v_micros, pgqueue.to_micros(v_from));
    exit when more;
  end loop;
  cursors := cursors || coalesce(
    (select jsonb_object_agg(queue, micros) from unnest(v_queues, v_micros) pruned (queue, micros)), '{}'
  );
end $$;
