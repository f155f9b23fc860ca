-- The id of the job that holds a unique key, or else of the newest that did and is still kept, or null.
-- `p_group` is null or empty for a job in no group. It takes no lock. It reads with one snapshot, so
-- a job that ends meanwhile is still found.
create or replace function pgqueue.job_by_key(p_queue text, p_key text, p_group text default null)
returns bigint
language plpgsql stable :index_plans as $$
declare
  v_key text := 'u' || p_key;
  v_group text := coalesce(p_group, '');
  -- How the stored key of an event begins. Its topic follows; see keyedByTopic.
  v_event text := v_key || e'\x1f*';
  v_event_end text := v_key || e'\x1f+';
begin
  return coalesce(
    (select id from pgqueue.job where dedupe_key = v_key and queue = p_queue and group_key = v_group),
    (
      select max(id + 0) from pgqueue.job
      where dedupe_key > v_event and dedupe_key < v_event_end
        and dedupe_key = v_event || (meta ->> '$topic') and queue = p_queue and group_key = v_group
    ),
    greatest(
      -- In all of these, `+ 0` or the order of the key's index keeps the planner off the primary key.
      -- `ltrim` takes off what format 2 put before the key of an ended job.
      (
        select max(id + 0) from pgqueue.job
        where former_key = v_key and queue = p_queue and group_key = v_group and compensates_id is null
      ), (
        select max(id + 0) from pgqueue.job
        where former_key > v_event and former_key < v_event_end and former_key = v_event || (meta ->> '$topic')
          and queue = p_queue and group_key = v_group and compensates_id is null
      ), (
        select id from pgqueue.dead_job
        where dedupe_key is not null and ltrim(dedupe_key, 'c0123456789') = v_key and queue = p_queue
          and group_key between v_group and v_group and compensates_id is null
        order by group_key desc, id desc limit 1
      ), (
        select id from pgqueue.archived_job
        where dedupe_key is not null and ltrim(dedupe_key, 'c0123456789') = v_key and queue = p_queue
          and group_key between v_group and v_group and compensates_id is null
        order by group_key desc, id desc limit 1
      ), (
        select max(id + 0) from pgqueue.ended_job
        where dedupe_key is not null
          and ltrim(dedupe_key, 'c0123456789') > v_event and ltrim(dedupe_key, 'c0123456789') < v_event_end
          and ltrim(dedupe_key, 'c0123456789') = v_event || (meta ->> '$topic') and queue = p_queue and group_key = v_group
          and compensates_id is null
      )
    )
  );
end $$;

-- The same as text, since JavaScript would round a large number.
create or replace function pgqueue.find_by_key(p_queue text, p_key text, p_group text) returns text
language plpgsql stable as $$
begin
  return pgqueue.job_by_key(p_queue, p_key, p_group);
end $$;

-- A stored key as its caller gave it, or null unless it is a unique key. See `dedupe_key` in
-- enqueue-options.ts, and keyedByTopic for an event's.
create or replace function pgqueue.unique_key_of(p_stored text, p_meta jsonb) returns text
language sql immutable as $$
  select substring(replace(p_stored, coalesce(e'\x1f*' || (p_meta ->> '$topic'), ''), '') from '^(?:c[0-9]+)?u(.*)$')
$$;
