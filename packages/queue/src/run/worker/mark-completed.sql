-- Marks jobs as completed, inside their handler's own transaction. It touches only their rows, so the
-- transaction holds nothing that other jobs need. `p_marks` maps each of `p_ids` to [ticket, result as
-- in end_jobs, progress as JSON text]. The COMMIT is sent with this call, so only an error can stop it.
create or replace function pgqueue.mark_completed(p_process integer, p_ids bigint[], p_marks jsonb)
returns void
language plpgsql :index_plans as $$
declare
  v_marked integer;
begin
  update pgqueue.job set
    completion = p_marks -> id::text -> 1,
    progress = coalesce((p_marks -> id::text ->> 2)::json, progress),
    dedupe_key = pgqueue.released_key(id, dedupe_key)
  where id = any (p_ids) and process_id = p_process and ticket = (p_marks -> id::text -> 0)::bigint
    and cancelling is not true;
  get diagnostics v_marked = row_count;
  if v_marked < cardinality(p_ids) then
    raise no_data_found using message = 'A job was cancelled or has another owner, so it cannot complete.';
  end if;
end $$;
