-- The queues that get a job for a topic, each once however many of its subscriptions match.
create or replace function pgqueue.subscribers_of(p_topic text) returns table (queue text)
language sql stable as $$
  select queue from pgqueue.subscription where pattern = p_topic and ended_at is null
  union
  select queue from pgqueue.subscription
  where regex is not null and ended_at is null
    -- A session keeps only 32 regular expressions compiled, so most are ruled out by their start.
    and case when starts_with(p_topic || '.', split_part(pattern, '*', 1)) then p_topic || '.' ~ regex end
$$;

-- Enqueues a job for each event in each queue that subscribes to its topic. The arguments are those
-- of enqueue_many, with a topic for each payload. Returns a JSON array of PublishedPart.
create or replace function pgqueue.publish_many(p_topics text[], p_payloads json, p_options jsonb, p_sender text)
returns json
language plpgsql :index_plans as $$
declare
  -- A large call enqueues queue by queue, since a copy for every subscriber might not fit in one value.
  c_is_large constant boolean := pg_column_size(p_payloads) + coalesce(pg_column_size(p_options), 0)
    + 100 * cardinality(p_topics) > 100000;
  v_part record;
  v_parts json[] := '{}';
begin
  for v_part in
    with route as materialized (
      select t.topic, s.queue
      from (select distinct unnest(p_topics)) t (topic), pgqueue.subscribers_of(t.topic) s
    ), event as materialized (
      select position, topic, payload, coalesce(options, '{}') || jsonb_build_object(
        'meta', coalesce(options -> 'meta', '{}') || jsonb_build_object('$topic', topic)
      ) as options
      from rows from (unnest(p_topics), json_array_elements(p_payloads), jsonb_array_elements(p_options))
        with ordinality given (topic, payload, options, position)
    )
    select jobs.*
    from (select distinct case when c_is_large then queue end from route order by 1) part (queue)
    cross join lateral (
      select
        json_agg(position) as events, json_agg(queue) as queues, json_agg(payload) as payloads,
        jsonb_agg(options || jsonb_build_object('queue', queue)) as options
      from (
        select e.position, r.queue, e.payload, e.options
        from event e join route r using (topic)
        where r.queue = coalesce(part.queue, r.queue)
        -- Jobs get their ids, and their places in an ordering key's line, in this order.
        order by e.position, r.queue
      ) ordered
    ) jobs
  loop
    v_parts := v_parts || json_build_object(
      'events', v_part.events,
      'queues', v_part.queues,
      'enqueued', pgqueue.enqueue_many(null, v_part.payloads, v_part.options, p_sender)::json
    );
  end loop;
  return to_json(v_parts);
end $$;

-- publish_many for a batch that several callers share, as enqueue_keyed is to enqueue_many.
create or replace function pgqueue.publish_keyed(
  p_topics text[], p_payloads json, p_options jsonb, p_sender text, p_wait_ms integer
) returns json
language plpgsql set lock_timeout = 0 as $$
begin
  perform set_config('lock_timeout', p_wait_ms::text, true);
  return pgqueue.publish_many(p_topics, p_payloads, p_options, p_sender);
exception
  when lock_not_available or query_canceled then
    return null;
end $$;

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
