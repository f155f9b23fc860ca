-- Lists an enqueue's new jobs, `p_inserted`, under their tags. It reads no table, which would make
-- serializable transactions fail each other.
create or replace function pgqueue.tag_drafts(p_options jsonb, p_new_ids bigint[], p_inserted bigint[])
returns void
language plpgsql as $$
begin
  insert into pgqueue.job_tag (tag, job_id)
  select unnest(tags), id
  from rows from (jsonb_to_recordset(p_options) as (tags text[]), unnest(p_new_ids)) given (tags, id)
  where id in (select unnest(p_inserted));
end $$;

-- Lists locked jobs whose tags may have changed under those that they have now.
create or replace function pgqueue.retag_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  delete from pgqueue.job_tag where job_id = any (p_ids);
  insert into pgqueue.job_tag (tag, job_id) select unnest(tags), id from pgqueue.job where id = any (p_ids);
end $$;

-- Records that a locked job's payload has just been replaced.
create or replace function pgqueue.note_replaced_payload(p_id bigint) returns void
language plpgsql as $$
begin
  insert into pgqueue.replaced_payload (job_id, replaced_at) values (p_id, clock_timestamp())
  on conflict (job_id) do update set replaced_at = excluded.replaced_at;
  perform pgqueue.mark_side_rows(array[p_id]);
end $$;

-- Notes that rows of other tables belong to these locked jobs. Jobs with none pay nothing for their removal.
create or replace function pgqueue.mark_side_rows(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  update pgqueue.job set has_side_rows = true where id = any (p_ids) and has_side_rows is null;
  update pgqueue.ended_job set has_side_rows = true where id = any (p_ids) and has_side_rows is null;
end $$;

-- Deletes what is stored beside jobs that have just been removed for good. It is needed only for
-- those with `has_side_rows`, `has_steps` or `tags`.
create or replace function pgqueue.forget_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  perform :on_forget(p_ids);
  delete from pgqueue.job_tag where job_id = any (p_ids);
  delete from pgqueue.job_log where job_id = any (p_ids);
  delete from pgqueue.replaced_payload where job_id = any (p_ids);
end $$;
