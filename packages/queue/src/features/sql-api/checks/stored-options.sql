-- Checks a SQL caller's options, and gives them as insert_with_options reads them. This is
-- enqueue-options.ts in SQL, with its lists of options filled in by sql-source.ts;
-- sql-enqueue-parity.spec.ts holds the two together.
create or replace function pgqueue.stored_options(p_options json) returns jsonb
language plpgsql as $$
declare
  c_exclusive constant text[] := :exclusive_options;
  v_given jsonb;
  v_pair text[];
begin
  begin
    v_given := p_options;
  exception when untranslatable_character or invalid_text_representation then
    perform pgqueue.refuse('INVALID_OPTION', 'The options of enqueue hold NUL or half a surrogate pair.');
  end;

  perform pgqueue.check_keys(v_given, 'enqueue', :job_options);
  foreach v_pair slice 1 in array array[['debounce', 'wait'], ['throttle', 'window']] loop
    continue when not v_given ? v_pair[1];
    perform pgqueue.check_keys(v_given -> v_pair[1], 'enqueue.' || v_pair[1], array['key', v_pair[2]]);
    perform pgqueue.refuse_option(concat_ws('.', 'enqueue', v_pair[1], needed), 'set', null)
    from unnest(array['key', v_pair[2]]) needed where not v_given -> v_pair[1] ? needed;
  end loop;
  foreach v_pair slice 1 in array c_exclusive loop
    if v_given ?& v_pair[1:2] then
      perform pgqueue.refuse('INVALID_OPTION', format('enqueue cannot combine %s and %s: %s.', variadic v_pair));
    end if;
  end loop;

  return jsonb_strip_nulls(jsonb_build_object(
    'group_key', pgqueue.checked_text(v_given -> 'group', 'enqueue.group'),
    'priority', pgqueue.checked_integer(v_given -> 'priority', 'enqueue.priority', -32768, 32767),
    'delay_ms', coalesce(
      pgqueue.checked_duration(v_given -> 'delay', 'enqueue.delay'),
      pgqueue.checked_duration(v_given #> '{debounce,wait}', 'enqueue.debounce.wait')
    ),
    'run_at', pgqueue.checked_time(v_given -> 'runAt', 'enqueue.runAt'),
    'max_attempts', pgqueue.checked_integer(v_given -> 'maxAttempts', 'enqueue.maxAttempts', 1, 1000000000),
    'keep_ms', pgqueue.checked_duration(v_given -> 'keepFor', 'enqueue.keepFor'),
    'meta', pgqueue.checked_meta(v_given -> 'meta', 'enqueue.meta'),
    'dedupe_key', coalesce(
      'u' || pgqueue.checked_text(v_given -> 'unique', 'enqueue.unique'),
      'd' || pgqueue.checked_text(v_given #> '{debounce,key}', 'enqueue.debounce.key')
    ),
    'throttle_key', pgqueue.checked_text(v_given #> '{throttle,key}', 'enqueue.throttle.key'),
    'throttle_ms', pgqueue.checked_duration(v_given #> '{throttle,window}', 'enqueue.throttle.window', 1),
    'ordering_key', pgqueue.checked_text(v_given -> 'orderingKey', 'enqueue.orderingKey')
  ));
end $$;
