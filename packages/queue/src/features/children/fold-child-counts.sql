-- Adds up the counts of a locked job's step into one row, and says whether all of its children have ended.
create or replace function pgqueue.fold_child_counts(p_id bigint, p_step text) returns boolean
language plpgsql as $$
declare
  v_is_over boolean;
begin
  with folded as (delete from pgqueue.child_count where parent_id = p_id and step = p_step returning *)
  insert into pgqueue.child_count (parent_id, step, counted_at, total, completed, dead, cancelled)
  select parent_id, step, max(counted_at), sum(total), sum(completed), sum(dead), sum(cancelled)
  from folded group by parent_id, step
  returning total = completed + dead + cancelled into v_is_over;
  return v_is_over;
end $$;
