-- Enqueues a running job's children, as enqueue_many does, together with the step that stands for them.
-- Each one's options name `parent_id` and `parent_step`, and the first's also the `process` and `ticket`
-- that prove ownership, `relied_on` as for append_steps, `fails_fast` and `has_undo`. The step's primary key keeps them from being made twice.
create or replace function pgqueue.enqueue_children(p_payloads json, p_options jsonb, p_sender text)
returns json
language plpgsql :index_plans as $$
declare
  c_most_ancestors constant integer := 32;
  c_most_tags constant integer := 20;
  v_id bigint := p_options -> 0 ->> 'parent_id';
  v_step text := p_options -> 0 ->> 'parent_step';
  v_ancestor_id bigint := v_id;
  v_tags jsonb := (select to_jsonb(nullif(tags, '{}')) from pgqueue.job where id = v_id);
  v_has_undo boolean := p_options -> 0 -> 'has_undo';
  v_reply json;
begin
  perform from pgqueue.job
  where id = v_id and process_id = (p_options -> 0 -> 'process')::integer and ticket = (p_options -> 0 -> 'ticket')::bigint
    and cancelling is not true
  for no key update;
  if not found or json_array_length(pgqueue.jobs_lacking_steps(p_options -> 0 -> 'relied_on')) > 0 then
    raise exception using errcode = 'no_data_found', message = 'The process does not own the job.';
  end if;
  for v_count in 1..c_most_ancestors loop
    v_ancestor_id := (select parent_id from pgqueue.job where id = v_ancestor_id);
    exit when v_ancestor_id is null;
  end loop;
  if v_ancestor_id is not null then
    raise program_limit_exceeded using message = format('Children may be nested at most %s levels deep.', c_most_ancestors);
  end if;

  if v_tags is not null then
    select jsonb_agg(options || jsonb_build_object('tags', case
      when options ? 'tags' then (select jsonb_agg(distinct tag) from jsonb_array_elements(v_tags || (options -> 'tags')) tag)
      else v_tags
    end) order by position)
    into p_options
    from jsonb_array_elements(p_options) with ordinality given (options, position);
    if jsonb_path_exists(p_options, '$[*] ? (@.tags.size() > $most)', jsonb_build_object('most', c_most_tags)) then
      raise program_limit_exceeded using message = format('A child may have at most %s tags, with its parent''s.', c_most_tags);
    end if;
  end if;

  v_reply := pgqueue.enqueue_many(null, p_payloads, p_options, p_sender);
  -- An earlier run may have stored why it could not make them.
  delete from pgqueue.step where job_id = v_id and name = v_step and child_ids is null;
  insert into pgqueue.step (job_id, name, kind, state, compensation, child_ids) values (
    v_id, v_step, 'children', 'open', case when v_has_undo then 'pending' end,
    array(select json_array_elements_text(v_reply -> 'ids')::bigint)
  );
  update pgqueue.job set has_steps = true, must_compensate = case when v_has_undo then true else must_compensate end
  where id = v_id and (has_steps is not true or v_has_undo and must_compensate is not true);
  insert into pgqueue.child_count (parent_id, step, has_news)
  select v_id, '', false where not exists (select from pgqueue.child_count where parent_id = v_id);
  perform pgqueue.add_to_row(v_id, '', jsonb_array_length(p_options), 0, 0, 0, 0);
  insert into pgqueue.child_count (parent_id, step, total, fails_fast, has_news)
  values (v_id, v_step, jsonb_array_length(p_options), (p_options -> 0 -> 'fails_fast')::boolean, false);
  insert into pgqueue.wait (job_id, name, queue) select id, v_step, queue from pgqueue.job where id = v_id;
  return v_reply;
end $$;
