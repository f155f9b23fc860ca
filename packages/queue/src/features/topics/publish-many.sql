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
