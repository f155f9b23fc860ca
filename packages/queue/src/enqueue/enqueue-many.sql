-- The one way in. `p_payloads` is a JSON array; `p_options` is null, or one checked object for each
-- payload, as insert_with_options reads them. With a `p_sender` it wakes workers on commit;
-- without, the caller does so afterwards.
-- Returns {ids, duplicates?: positions from 1, from: microseconds} as JSON text. It is put together
-- by hand, which makes a small call noticeably cheaper.
create or replace function pgqueue.enqueue_many(
  p_queue text, p_payloads json, p_options jsonb, p_sender text
) returns text
language plpgsql as $$
declare
  c_space constant text := e' \t\n\r';
  -- This is not now(), the transaction's start: a job with an old `run_at` would be behind every
  -- cursor.
  v_now timestamptz := clock_timestamp();
  v_hash bigint := pgqueue.hash_of(p_queue);
  v_ids text;
  v_payload json;
  v_inserted record;
begin
  if p_options is null then
    -- For one small job, most of the cost is in starting the statement, so it gets a simpler one.
    if (case when pg_column_size(p_payloads) < 250 then json_array_length(p_payloads) = 1 end) then
      -- The brackets are cut off as text, since `->` refuses an escaped NUL.
      v_payload := btrim(left(right(btrim(p_payloads::text, c_space), -1), -1), c_space);
      insert into pgqueue.job (queue, queue_hash, run_at, created_at, payload, payload_bytes)
      values (p_queue, v_hash, v_now, v_now, v_payload, octet_length(v_payload::text))
      returning pgqueue.id_json(id) into v_ids;
    else
      with inserted as (
        insert into pgqueue.job (queue, queue_hash, run_at, created_at, payload, payload_bytes)
        select p_queue, v_hash, v_now, v_now, payload, octet_length(payload::text)
        from json_array_elements(p_payloads) payload
        returning id
      )
      select string_agg(pgqueue.id_json(id), ',') into v_ids from inserted;
    end if;
    if p_sender is not null then
      perform pgqueue.wake(p_queue, v_now, p_sender);
    end if;
    return concat('{"ids":[', v_ids, '],"from":', pgqueue.to_micros(v_now), '}');
  end if;

  v_inserted := pgqueue.insert_with_options(p_queue, p_payloads, p_options, v_now);
  if p_sender is not null then
    perform pgqueue.wake(name, v_now, p_sender)
    from (
      select distinct coalesce(options ->> 'queue', p_queue) from jsonb_array_elements(p_options) options
    ) queues (name);
  end if;
  select string_agg(pgqueue.id_json(id), ',') into v_ids from unnest(v_inserted.ids) id;
  return concat(
    '{"ids":[', v_ids, '],"duplicates":', to_json(v_inserted.duplicates), ',"from":', pgqueue.to_micros(v_now), '}'
  );
end $$;
