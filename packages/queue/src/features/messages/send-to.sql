-- Public: sends a message to a job in the caller's transaction. It returns false if the job has ended or
-- is unknown, or if the message repeats the option `unique`. job_by_key gives the id for a unique key.
create or replace function pgqueue.send_to(job_id bigint, name text, payload json, options json default '{}')
returns boolean
language plpgsql as $$
declare
  v_name text := pgqueue.checked_text(coalesce(to_jsonb(name), 'null'), 'A message name', 500, 'INVALID_NAME');
  v_payload json := pgqueue.checked_json(payload, format('The payload of the message "%s"', name), 'INVALID_PAYLOAD');
  v_options jsonb := coalesce(options, '{}');
  v_reply text;
begin
  if not pgqueue.has_keys(v_options, '{unique}', '{}') then
    perform pgqueue.refuse_keys(v_options, 'send_to', '{unique}', '{}');
  end if;
  v_reply := pgqueue.send_messages(jsonb_build_array(jsonb_build_object(
    'id', job_id, 'name', v_name, 'payload', v_payload::text,
    'unique', pgqueue.checked_text(v_options -> 'unique', 'send_to.unique', 500)
  )), false) ->> 0;
  if v_reply = 'full' then
    perform pgqueue.refuse('BACKLOG_FULL', format(
      'The message "%s" was not sent: job %s is at the limit of 10000 unread messages.', name, job_id
    ));
  end if;
  return v_reply = 'sent';
end $$;
