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
