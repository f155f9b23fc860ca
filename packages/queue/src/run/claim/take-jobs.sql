-- Makes a process the owner of jobs that the claim has locked, and records the claim. `jobs` lists them
-- with commas between, each as the JSON of a ClaimedJob. A large payload would be copied several times
-- on its way into that text, so the text has null instead, and `large` has the tids of those jobs.
create or replace function pgqueue.take_jobs(
  p_tids tid[], p_process integer, p_ticket bigint, p_queue text, p_now timestamptz,
  p_start_by timestamptz, p_max_attempts integer, p_keep_ms bigint, p_counted boolean default false,
  out jobs text, out large tid[]
)
language plpgsql as $$
declare
  c_most_inline_bytes constant integer := 500;
  -- Set by claim_as_version.
  c_version constant integer := nullif(current_setting('nestjs_pg_queue.version', true), '');
  c_most_with_steps constant integer := 2;
  v_ids bigint[];
  v_watched bigint[];
begin
  with taken as (
    update pgqueue.job j set
      process_id = p_process,
      ticket = p_ticket,
      started_at = p_now,
      attempt = j.attempt + 1,
      handler_max_attempts = p_max_attempts,
      handler_keep_ms = p_keep_ms,
      version = coalesce(j.version, case when j.started_at is null then c_version end),
      counted = nullif(p_counted, false),
      -- A debounced job that has started can no longer be replaced: the next call makes a new one.
      dedupe_key = case when not starts_with(j.dedupe_key, 'd') then j.dedupe_key end
    -- A join, unlike `ctid = any`, fetches the rows in the order of `p_tids`, which is the order of
    -- starting.
    from unnest(p_tids) t (tid)
    where j.ctid = t.tid
    returning j.id, j.watched, j.ctid as tid, j.payload_bytes, concat(
      '[', pgqueue.id_json(j.id), ',', j.attempt, ',',
      (date_part('epoch', p_now - j.created_at) * 1000000)::bigint, ',',
      case when j.run_at = j.created_at then 0 else (date_part('epoch', j.run_at) * 1000)::bigint end, ',',
      case when j.payload_bytes > c_most_inline_bytes then 'null' else j.payload end,
      case
        when j.has_steps or j.max_attempts is not null or j.meta is not null or j.flow_id is not null or j.version > 1
        then concat(',', to_json(j.group_key), ',', coalesce(to_json(j.ordering_key), 'null'), ',', json_build_object(
          'maxAttempts', j.max_attempts, 'meta', j.meta, 'inFlow', j.flow_id is not null, 'hasSteps', j.has_steps,
          -- This spares a resumed job a round trip. The jobs of a larger claim share one instead.
          'steps', case when j.has_steps and cardinality(p_tids) <= c_most_with_steps
            then pgqueue.load_steps(coalesce(j.compensates_id, j.id), null)
          end,
          'version', j.version, 'compensatesId', j.compensates_id::text
        ), ']')
        when j.group_key <> '' or j.ordering_key is not null
        then concat(',', to_json(j.group_key), ',', coalesce(to_json(j.ordering_key), 'null'), ']')
        else ']'
      end
    ) as encoded
  )
  select
    string_agg(encoded, ','), array_agg(tid) filter (where payload_bytes > c_most_inline_bytes),
    array_agg(id), array_agg(id) filter (where watched)
  into jobs, large, v_ids, v_watched
  from taken;

  insert into pgqueue.claim (process_id, ticket, queue, start_by, job_ids, unrecorded)
  values (p_process, p_ticket, p_queue, p_start_by, v_ids, cardinality(v_ids));

  if v_watched is not null then
    perform pgqueue.announce(v_watched);
  end if;
end $$;
