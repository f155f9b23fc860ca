-- Public: enqueues a job in each queue that subscribes to the topic, in the caller's transaction.
-- Returns a row for each queue, with the id of its job or of that job's duplicate.
create or replace function pgqueue.publish(topic text, payload json, options json default '{}')
returns table (queue text, id bigint)
language plpgsql as $$
declare
  v_topic text := pgqueue.checked_text(
    coalesce(to_jsonb(topic), 'null'), 'A topic name', :max_queue_name_bytes, 'INVALID_NAME'
  );
  v_options jsonb := pgqueue.stored_options(options, 'publish');
  v_payload json := pgqueue.checked_json(payload, 'The payload for "' || topic || '"', 'INVALID_PAYLOAD');
begin
  if strpos(v_topic, '*') > 0 then
    perform pgqueue.refuse('INVALID_NAME', format(
      'A topic name cannot hold a *, but got "%s". Only a subscription takes a pattern.', v_topic
    ));
  end if;
  v_options := v_options || jsonb_build_object(
    'meta', coalesce(v_options -> 'meta', '{}') || jsonb_build_object('$topic', v_topic)
  );
  -- An event is no duplicate of another topic's; see keyedByTopic.
  v_options := v_options || jsonb_strip_nulls(jsonb_build_object(
    'dedupe_key', (v_options ->> 'dedupe_key') || e'\x1f*' || v_topic,
    'throttle_key', (v_options ->> 'throttle_key') || e'\x1f*' || v_topic
  ));
  -- Every publisher locks a key's queues in this order, so two cannot deadlock.
  for queue in select s.queue from pgqueue.subscribers_of(v_topic) s order by s.queue collate "C" loop
    id := pgqueue.enqueue_checked(queue, v_payload, v_options);
    return next;
  end loop;
end $$;
