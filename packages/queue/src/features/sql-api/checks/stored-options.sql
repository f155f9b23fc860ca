-- Checks a SQL caller's options, and gives them as insert_with_options reads them. The checks are
-- made from the table of options in enqueue-options.ts: they read `v_given` and add to `v_stored`.
create or replace function pgqueue.stored_options(p_options json) returns jsonb
language plpgsql as $$
declare
  v_given jsonb;
  v_stored jsonb := '{}';
begin
  begin
    v_given := p_options;
  exception when untranslatable_character or invalid_text_representation then
    perform pgqueue.refuse('INVALID_OPTION', 'The options of enqueue hold NUL or half a surrogate pair.');
  end;

  :check_job_options
  return v_stored;
end $$;
