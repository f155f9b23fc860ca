-- Results travel as JSON text inside jsonb strings, since jsonb itself refuses NUL.
create or replace function pgqueue.result_of(p_result jsonb) returns json
language sql stable as $$
  select case when jsonb_typeof(p_result) = 'string' then (p_result #>> '{}')::json end
$$;
