-- A job's errors with one more. Each failure rewrites the whole list, so the list stops growing: it
-- has 20 errors at most, and stacks for 10. The first error often explains the rest, so it stays whole.
create or replace function pgqueue.add_error(p_errors jsonb, p_error jsonb) returns jsonb
language sql immutable as $$
  select case
    when jsonb_array_length(p_errors) >= 20 then (p_errors - 1) #- '{-9,stack}'
    when jsonb_array_length(p_errors) >= 10 then p_errors #- '{-9,stack}'
    else coalesce(p_errors, '[]')
  end || p_error
$$;
