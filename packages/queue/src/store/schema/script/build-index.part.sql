if v_state -> 'missingIndexes' ? ':name' then
  -- This fails while someone builds the index concurrently. Past it, an invalid one is abandoned.
  lock table pgqueue.:table in share update exclusive mode;
  if exists (select from pg_index where indexrelid = to_regclass('pgqueue.:name') and not indisvalid) then
    drop index pgqueue.:name;
  end if;
  if to_regclass('pgqueue.:name') is not null then
    -- Made by a file earlier in this step, or by a build that has just ended.
    null;
  elsif not :concurrently or pg_relation_size('pgqueue.:table') < 1024 * 1024 then
    :sql
  elsif v_manifest #>> '{building,index}' = ':name'
    and (v_manifest #>> '{building,since}')::float8 - extract(epoch from clock_timestamp()) between -3 and 0
  then
    -- Two concurrent builds on one table deadlock, so the runner that came first gets time to start.
    raise lock_not_available using message = 'Another process is about to build the index :name';
  else
    v_manifest := v_manifest || jsonb_build_object(
      'building', jsonb_build_object('index', ':name', 'since', extract(epoch from clock_timestamp()))
    );
  end if;
end if;
