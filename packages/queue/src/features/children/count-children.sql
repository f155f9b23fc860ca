-- The counts of all of a job's children as {total, completed, dead, cancelled}, or null if it has none.
create or replace function pgqueue.count_children(p_id bigint) returns json
language plpgsql stable as $$
begin
  return (
    select json_build_object('total', sum(total), 'completed', sum(completed), 'dead', sum(dead), 'cancelled', sum(cancelled))
    from pgqueue.child_count where parent_id = p_id
    having count(*) > 0
  );
end $$;
