-- Results travel as JSON text inside jsonb strings, since jsonb itself refuses NUL.
create or replace function pgqueue.result_of(p_results jsonb, p_id bigint) returns json
language sql stable as $$
  select case when jsonb_typeof(p_results -> p_id::text) = 'string'
    then (p_results ->> p_id::text)::json
  end
$$;
