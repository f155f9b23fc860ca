-- Every queue with waiting, running or dead jobs or with a policy, and with `p_archived` those that
-- have only finished jobs too, by name. Each step jumps to the next queue in the indexes.
create or replace function pgqueue.queue_names(p_archived boolean default false) returns setof text
language plpgsql stable :index_plans as $$
declare
  c_before_all constant bigint := '-9223372036854775808';
  v_names text[] := '{}';
  v_name text collate "C" := '';
  v_hash bigint;
begin
  loop
    v_name := least(
      (select queue from pgqueue.job where queue > v_name and gate is not null order by queue limit 1),
      (select queue from pgqueue.dead_job where queue > v_name order by queue limit 1),
      (select queue from pgqueue.archive_batch where queue > v_name and p_archived order by queue limit 1),
      (select queue from pgqueue.policy where queue > v_name order by queue limit 1)
    );
    exit when v_name is null;
    v_names := v_names || v_name;
  end loop;

  -- The indexes are read one after the other. Stepping through both at once would pass the same dead
  -- entries again at each step.
  v_hash := c_before_all;
  loop
    select queue, queue_hash into v_name, v_hash from pgqueue.job
    where queue_hash > v_hash and gate is null and group_key = '' order by queue_hash limit 1;
    exit when not found;
    v_names := v_names || v_name;
  end loop;

  v_hash := c_before_all;
  loop
    select queue, queue_hash into v_name, v_hash from pgqueue.job
    where queue_hash > v_hash and gate is null and group_key > '' order by queue_hash limit 1;
    exit when not found;
    v_names := v_names || v_name;
  end loop;

  return query select distinct name collate "C" from unnest(v_names) name order by 1;
end $$;
