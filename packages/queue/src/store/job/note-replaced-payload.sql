-- Records that a locked job's payload has just been replaced.
create or replace function pgqueue.note_replaced_payload(p_id bigint) returns void
language plpgsql as $$
begin
  insert into pgqueue.replaced_payload (job_id, replaced_at) values (p_id, clock_timestamp())
  on conflict (job_id) do update set replaced_at = excluded.replaced_at;
  -- Whatever removes a job with a list of tags, even an empty one, calls forget_jobs.
  update pgqueue.job set tags = '{}' where id = p_id and tags is null;
  update pgqueue.ended_job set tags = '{}' where id = p_id and tags is null;
end $$;
