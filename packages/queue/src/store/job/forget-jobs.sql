-- Deletes what is stored beside jobs that have just been removed for good. It is needed only for
-- those with `has_steps` or `tags`. A job with a log or a replaced payload has at least an empty list of tags.
create or replace function pgqueue.forget_jobs(p_ids bigint[]) returns void
language plpgsql strict as $$
begin
  perform pgqueue.forget_steps(p_ids);
  delete from pgqueue.job_tag where job_id = any (p_ids);
  delete from pgqueue.job_log where job_id = any (p_ids);
  delete from pgqueue.replaced_payload where job_id = any (p_ids);
end $$;
