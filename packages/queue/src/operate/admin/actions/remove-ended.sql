-- Deletes ended jobs before their time, and the archive's batches that this leaves empty: lists
-- would otherwise look for each of those jobs until it had expired.
create or replace function pgqueue.remove_ended(p_ids bigint[]) returns void
language plpgsql as $$
declare
  v_batch record;
begin
  for v_batch in
    with removed as (delete from pgqueue.ended_job where id = any (p_ids) returning queue, expires_at)
    select distinct queue, expires_at from removed where expires_at is not null
  loop
    delete from pgqueue.archive_batch
    where ctid = any (array(
      select b.ctid from pgqueue.archive_batch b
      where b.queue = v_batch.queue and b.expires_at = v_batch.expires_at
        and not exists (
          -- `offset 0` keeps this a look-up by id for each batch, instead of a join with the whole
          -- archive.
          select from pgqueue.archived_job where id = any (b.job_ids) and expires_at = b.expires_at offset 0
        )
      -- Pruning locks the batch first and then its jobs, the reverse of this. Skipping avoids a
      -- deadlock.
      for update skip locked
    ));
  end loop;
end $$;
