-- One page of the jobs that match a filter, as {jobs, next: a cursor or null}; see find_jobs.
-- A page ends early once it holds 2 MiB.
create or replace function pgqueue.list_jobs(p_filter jsonb, p_cursor jsonb, p_limit integer)
returns json
language plpgsql stable :pinned_plans as $$
declare
  v_found record;
  v_jobs json[] := '{}';
  v_bytes bigint := 0;
  v_last jsonb;
  v_next jsonb;
begin
  -- One more than the page holds shows whether there is another page.
  for v_found in select * from pgqueue.find_jobs(p_filter, p_cursor, p_limit + 1) loop
    if v_found.id is null then
      v_next := v_found.next;
    elsif cardinality(v_jobs) = p_limit or v_bytes > 2 * 1024 * 1024 then
      v_next := v_last;
      exit;
    else
      v_jobs := array_append(v_jobs, pgqueue.describe_job(v_found.id));
      v_bytes := v_bytes + octet_length(v_jobs[cardinality(v_jobs)]::text);
      v_last := v_found.next;
    end if;
  end loop;
  return json_build_object('jobs', v_jobs, 'next', v_next);
end $$;

-- The next chunk of a bulk action, as Matches; see find_jobs.
-- Later chunks pass the first one's `lastId` in their filter, to leave out jobs enqueued since.
-- With `asOf`, in microseconds, it also leaves out those that have started or ended since then.
-- It leaves out compensations that are under way, since they have the tags of the job that they undo.
create or replace function pgqueue.match_jobs(p_filter jsonb, p_cursor jsonb, p_limit integer)
returns json
language plpgsql stable :pinned_plans as $$
declare
  v_found record;
  v_ids text[] := '{}';
  v_next jsonb;
begin
  for v_found in select * from pgqueue.find_jobs(p_filter, p_cursor, p_limit) loop
    if v_found.id is not null then
      v_ids := v_ids || v_found.id::text;
    end if;
    if v_found.id is null or cardinality(v_ids) = p_limit then
      v_next := v_found.next;
    end if;
  end loop;
  return (
    select json_build_object(
      'ids', coalesce(json_agg(given.id order by position), '[]'),
      'linked', coalesce(json_agg(given.id) filter (where is_linked), '[]'),
      'next', v_next, 'lastId', greatest(pgqueue.last_job_id(), 1)::text
    )
    from unnest(v_ids) with ordinality given (id, position)
    cross join lateral (
      select has_steps or flow_id is not null, started_at from pgqueue.job
      where id = given.id::bigint and compensates_id is null
      union all
      select has_steps or flow_id is not null, ended_at from pgqueue.ended_job where id = given.id::bigint
      limit 1
    ) job (is_linked, moved_at)
    where (moved_at > pgqueue.from_micros((p_filter ->> 'asOf')::bigint)) is not true
  );
end $$;

-- Finds up to `p_limit` jobs that match {states, queue?, parent?, tag?, group?, kind?, text?, error?, exactError?,
-- similarError?, anyText?, key?, held?, oldestFirst?, lastId?}. It reads queue by queue, and each queue in parts
-- that have an index of their own. The parts follow a job's life, so a job that moves on meanwhile is still found.
-- With a parent, a tag, a key or `held` it reads one part instead, which has those jobs of all queues.
-- `similarError` is a message, or a whole error whose code and causes must be alike too.
--
-- Each job comes with the cursor that goes on after it: {queue, part, after?: sort key}. A call that
-- runs out of time ends with a row that has a cursor and no id.
create or replace function pgqueue.find_jobs(p_filter jsonb, p_cursor jsonb, p_limit integer)
returns table (id bigint, next jsonb)
language plpgsql stable as $$
declare
  c_deadline constant timestamptz := clock_timestamp() + interval '60 ms';
  v_states text[] := array(select jsonb_array_elements_text(p_filter -> 'states'));
  v_group text := p_filter ->> 'group';
  v_kind text := p_filter ->> 'kind';
  v_text text := lower(p_filter ->> 'text');
  v_any_text text[] := array(select lower(jsonb_array_elements_text(p_filter -> 'anyText')));
  v_error text := lower(p_filter ->> 'error');
  v_exact_error text := p_filter ->> 'exactError';
  v_is_whole_error boolean := jsonb_typeof(p_filter -> 'similarError') = 'object';
  v_pattern text := case
    when v_is_whole_error then pgqueue.cause_pattern(p_filter -> 'similarError')
    else pgqueue.error_pattern(p_filter ->> 'similarError')
  end;
  v_only_ids bigint[] := case
    when p_filter ? 'key' then array(select pgqueue.jobs_with_key(p_filter ->> 'key') limit 10000)
    when p_filter ? 'held' then array(select held.id from pgqueue.held_jobs() held limit 10000)
  end;
  v_reads_payloads boolean := v_text is not null or v_any_text <> '{}';
  v_is_search boolean := v_reads_payloads or p_filter ?| '{error,exactError,similarError}';
  v_last_id bigint := p_filter ->> 'lastId';
  v_chunk integer := greatest(p_limit, 200);
  v_left integer := p_limit;
  v_only_part text := case when p_filter ? 'parent' then 'children' when p_filter ?| '{tag,key,held}' then 'tagged' end;
  v_part record;
  v_job record;
  v_after jsonb;
  v_scanned integer;
begin
  for v_part in
    select q.queue, p.name, jsonb_build_object('queue', q.queue, 'part', p.position) as start
    from unnest(case
      when v_only_part is not null then array['*']
      when p_filter ? 'queue' then array[p_filter ->> 'queue']
      else array(select pgqueue.queue_names(true))
    end) q (queue)
    cross join lateral (values
      (0, 'parked', '{blocked}'::text[]),
      (1, 'flow', '{blocked}'),
      (2, 'key', '{blocked}'),
      -- A line's first job is behind this gate only while the line has a hint.
      (3, 'order', case when exists (select from pgqueue.order_hint h where h.queue = q.queue)
        then '{blocked,ready,scheduled}'::text[] else '{blocked}' end),
      (4, 'timer', '{ready,scheduled}'),
      (5, 'suspect', '{ready,scheduled}'),
      (6, 'lanes', '{ready,scheduled}'),
      (7, 'running', '{running,cancelled,completed}'),
      (8, case when p_filter ? 'oldestFirst' then 'oldest dead' else 'newest dead' end, '{dead}'),
      (9, 'cancelled', '{cancelled}'),
      (10, 'completed', '{completed}'),
      (11, v_only_part, v_states)
    ) p (position, name, states)
    where p.states && v_states and (p.position = 11) = (v_only_part is not null) and (
      p_cursor is null
      or (q.queue collate "C", p.position) >= (p_cursor ->> 'queue', (p_cursor ->> 'part')::integer)
    )
    order by q.queue collate "C", p.position
  loop
    -- However slow the server is, each call gets somewhere.
    if v_scanned is not null and clock_timestamp() > c_deadline then
      return query select null::bigint, v_part.start;
      return;
    end if;
    v_after := case when p_cursor @> v_part.start then p_cursor -> 'after' end;
    loop
      v_scanned := 0;
      for v_job in
        select * from pgqueue.scan_jobs(v_part.queue, v_part.name, v_states, v_group, v_after, v_chunk)
        where v_only_part is null
        union all
        select * from pgqueue.scan_tagged(
          p_filter ->> 'tag', v_only_ids, p_filter ->> 'queue', p_filter ? 'oldestFirst', v_after, v_chunk
        )
        where v_only_part = 'tagged'
        union all
        select * from pgqueue.scan_children((p_filter ->> 'parent')::bigint, p_filter ->> 'queue', p_filter ->> 'tag', v_after, v_chunk)
        where v_only_part = 'children'
      loop
        v_scanned := v_scanned + 1;
        v_after := v_job.sort_key;
        -- Passing over an encoded job would look like an answer.
        if v_is_search and v_job.state = any (v_states) and (v_group is null or v_job.group_key = v_group) and (
          pgqueue.is_encoded(v_job.errors -> -1 ->> 'message')
          -- A payload is encoded whole, so only its start counts. That of a death's report holds encoded values.
          or (v_reads_payloads and pgqueue.is_encoded(case
            when v_only_part is null and v_part.queue not like 'dead:%' then left(v_job.payload::text, 29)
            else v_job.payload::text
          end))
        ) then
          perform pgqueue.refuse('INVALID_OPTION', format(
            'Job %s is encoded, so its text and errors cannot be searched. Select by queue, state, group or tag.', v_job.id
          ));
        end if;
        -- A subquery in this condition would start a statement for each job, at four times the cost.
        if v_job.state = any (v_states)
          -- The archive's batches hold cancelled jobs too, which have had their own part.
          and (v_part.name <> 'completed' or v_job.state = 'completed')
          -- So have the parked jobs that wait for their timeouts in these.
          and (v_part.name not in ('timer', 'lanes') or v_job.state <> 'blocked')
          and (v_last_id is null or v_job.id <= v_last_id)
          and (v_group is null or v_job.group_key = v_group)
          and (v_kind is null or v_job.kind = v_kind)
          and (v_only_ids is null or v_job.id = any (v_only_ids))
          and (v_exact_error is null or v_job.errors -> -1 ->> 'message' = v_exact_error)
          and (v_pattern is null or v_pattern = case
            when v_is_whole_error then pgqueue.cause_pattern(v_job.errors -> -1)
            else pgqueue.error_pattern(v_job.errors -> -1 ->> 'message')
          end)
          and (v_error is null or strpos(lower(pgqueue.error_text(v_job.errors -> -1)), v_error) > 0)
          and (v_text is null or v_job.id::text = v_text or strpos(
            lower(concat_ws(e'\n', pgqueue.payload_text(v_job.payload), v_job.meta, pgqueue.error_text(v_job.errors -> -1))), v_text
          ) > 0)
          and (v_any_text = '{}' or v_job.id::text = any (v_any_text)
            or pgqueue.holds_any_text(v_job.payload, v_job.meta, v_job.errors, v_any_text))
        then
          id := v_job.id;
          next := v_part.start || jsonb_build_object('after', v_after);
          return next;
          v_left := v_left - 1;
          if v_left = 0 then
            return;
          end if;
        end if;
        if v_scanned % 8 = 0 and clock_timestamp() > c_deadline then
          return query select null::bigint, v_part.start || jsonb_build_object('after', v_after);
          return;
        end if;
      end loop;
      exit when v_scanned < v_chunk;
    end loop;
  end loop;
end $$;

-- Whether a job's payload, meta or errors hold one of these texts, which are in lower case.
create or replace function pgqueue.holds_any_text(p_payload json, p_meta jsonb, p_errors jsonb, p_texts text[])
returns boolean
language plpgsql stable as $$
declare
  v_text text := lower(concat_ws(e'\n', pgqueue.payload_text(p_payload), p_meta, (
    select string_agg(pgqueue.error_text(error), e'\n') from jsonb_array_elements(p_errors) error
  )));
begin
  return exists (select from unnest(p_texts) wanted where strpos(v_text, wanted) > 0);
end $$;

-- The jobs of any queue and group that have a unique key, or had it. See job_by_key for how keys are stored.
create or replace function pgqueue.jobs_with_key(p_key text) returns setof bigint
language sql stable as $$
  select keyed.id
  -- The key itself, and then those of events, which end in their topic.
  from (values ('u' || p_key, 'u' || p_key), ('u' || p_key || e'\x1f*', 'u' || p_key || e'\x1f+')) stored (low, high)
  cross join lateral (
    select id from pgqueue.job where dedupe_key between low and high
    union all
    select id from pgqueue.job where former_key between low and high
    union all
    select id from pgqueue.ended_job where dedupe_key is not null and ltrim(dedupe_key, 'c0123456789') between low and high
    offset 0
  ) keyed
$$;

-- A payload as a search reads it. Other languages' serializers escape letters and slashes, so such a
-- payload is read both as it is stored and without those escapes.
create or replace function pgqueue.payload_text(p_payload json) returns text
language plpgsql stable as $$
declare
  v_text text := p_payload;
begin
  if strpos(v_text, e'\\u') + strpos(v_text, e'\\/') = 0 then
    return v_text;
  end if;
  begin
    return v_text || e'\n' || p_payload::jsonb::text;
  exception when data_exception or feature_not_supported then
    -- It holds NUL, half an emoji, or a letter that the database's encoding lacks.
    return v_text;
  end;
end $$;

-- This and the next are not inlined, which would unpack a job's errors once for each member.
create or replace function pgqueue.error_text(p_error jsonb) returns text
language plpgsql stable as $$
begin
  return concat_ws(e'\n', p_error ->> 'message', p_error ->> 'code', p_error ->> 'cause');
end $$;

-- What errors of one cause have in common. Every failed `fetch` has the same message, and differs in its cause.
create or replace function pgqueue.cause_pattern(p_error jsonb) returns text
language plpgsql stable as $$
begin
  return concat(
    pgqueue.error_pattern(concat_ws(e'\n', p_error ->> 'message', p_error ->> 'cause')),
    case when not pgqueue.is_encoded(p_error ->> 'message') then p_error ->> 'code' end
  );
end $$;

-- An error's message without what usually differs from job to job: UUIDs, email addresses, words with
-- a digit (but for names like s3), and ids with a prefix. The numbers that tell causes apart are then
-- added at its end. One expression with a capturing group could do both, but it takes longer.
-- Encoded messages cannot be compared, so they all have one pattern.
create or replace function pgqueue.error_pattern(p_message text) returns text
language plpgsql immutable as $$
declare
  c_varying constant text :=
    '[[:xdigit:]]+(?:-[[:xdigit:]]+){4}|[\w.+-]+@[\w.-]+|\m\d|\w*\d\w+|\w{4,}\d|\w*_\d|\m[a-z]+_[a-z]*[A-Z]\w*[A-Z]\w*';
  -- "Shipment 404" names no HTTP status, so a number counts as one only where the words around it say so.
  c_telling constant text := '(?x)
    (?:\.\w+ | localhost | ::1 | \]) :\d+\M                                     # a port
    | (?:[Cc]ode | [Ee]rrno | [Ee]rror | ERROR | SQLSTATE) [ :=("]+ \d\w{0,4}\M # a named code
    | \m(?:ORA-\d+ | E\d{4,5} | P[12]0\d\d)\M                                   # a vendor code
    | Error[ ]\(\w+\):                                                          # the code of a cause
    | (?:^ | [(\[] | (?:HTTP\S* | [Ss]tatus | return(?:ed|s) | respon[ds]ed? | answered | replied | received | got | with | failed)[ :=]+)
      [45]\d\d\M (?![ ]ms)                                                      # an HTTP status
    | \m[45]\d\d [ ](?:Bad | Unauthorized | Forbidden | Conflict | Unprocessable | Too | Internal | Service | Gateway)
    | \m404[ ]Not[ ]Found
  ';
begin
  if pgqueue.is_encoded(p_message) then
    return e'pg-queue:encoded:\x1f';
  end if;
  return regexp_replace(p_message collate "C", c_varying, '#', 'g') || array(
    select telling[1] from regexp_matches(p_message collate "C", c_telling, 'g') telling
  )::text;
end $$;
