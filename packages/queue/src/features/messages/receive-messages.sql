-- A job's oldest unread message with one of these names, as a Peeked. A message is consumed by append_steps.
create or replace function pgqueue.oldest_message(p_id bigint, p_names text[]) returns table (reply json)
language sql stable as $$
  select json_build_object(
    'id', m.id::text, 'name', m.name, 'json', m.payload::text, 'sentAt', 1000 * date_part('epoch', m.sent_at)
  )
  from unnest(p_names) wanted (name)
  cross join lateral (
    select * from pgqueue.message where job_id = p_id and name = wanted.name and misfit is null order by id limit 1
  ) m
  order by m.id limit 1
$$;

-- The same for each of the receives [{id, names}, ...], or false. The list ends early once it is large.
create or replace function pgqueue.peek_messages(p_receives jsonb) returns json
language plpgsql stable :pinned_plans as $$
declare
  c_most_bytes constant integer := 4 * 1024 * 1024;
begin
  return (
    select coalesce(json_agg(reply order by position), '[]')
    from (
      select position, sum(bytes) over (order by position) - bytes as bytes_before, coalesce(m.reply, 'false') as reply
      from rows from (jsonb_to_recordset(p_receives) as (id bigint, names text[])) with ordinality asked (id, names, position)
      left join pgqueue.oldest_message(asked.id, asked.names) m on true
      cross join coalesce(octet_length(m.reply::text), 0) bytes
    ) replies
    where bytes_before <= c_most_bytes
  );
end $$;

-- Keeps a message that does not fit its schema from being received. It stays visible as unread.
create or replace function pgqueue.set_message_aside(p_id bigint, p_name text, p_message_id bigint, p_error json)
returns void
language plpgsql :index_plans as $$
begin
  update pgqueue.message set misfit = p_error where job_id = p_id and name = p_name and id = p_message_id;
end $$;
