-- Checks a SQL caller's options, and gives them as insert_with_options reads them. The checks are
-- made from the table of options in enqueue-options.ts: they read `v_given` and add to `v_stored`.
-- `p_name` is the public function's, for errors.
create or replace function pgqueue.stored_options(p_options json, p_name text) returns jsonb
language plpgsql as $$
declare
  v_given jsonb;
  v_stored jsonb := '{}';
begin
  if (p_options::text <> '{}') is not true then
    return v_stored;
  end if;
  begin
    v_given := p_options;
  exception when untranslatable_character or invalid_text_representation then
    perform pgqueue.refuse('INVALID_OPTION', format('The options of %s hold NUL or half a surrogate pair.', p_name));
  end;

  :check_job_options
  return v_stored;
end $$;
