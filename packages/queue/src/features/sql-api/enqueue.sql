-- Public: enqueues one job in the caller's transaction, and returns its id or that of its duplicate.
create or replace function pgqueue.enqueue(queue text, payload json, options json default '{}')
returns bigint
language plpgsql as $$
declare
  v_queue text := pgqueue.checked_queue_name(queue);
  v_options jsonb := pgqueue.stored_options(options, 'enqueue');
begin
  return pgqueue.enqueue_checked(
    v_queue, pgqueue.checked_json(payload, 'The payload for "' || queue || '"', 'INVALID_PAYLOAD'), v_options
  );
end $$;
