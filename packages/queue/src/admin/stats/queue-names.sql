-- Every queue with waiting, running or dead jobs or with a policy, and with `p_archived` those that
-- have only finished jobs too. Each step jumps to the next name in five indexes.
create or replace function pgqueue.queue_names(p_archived boolean default false) returns setof text
language plpgsql stable :index_plans as $$
declare
  v_name text collate "C" := '';
begin
  loop
    v_name := least(
      (select queue from pgqueue.job where queue > v_name and gate is null order by queue limit 1),
      (select queue from pgqueue.job where queue > v_name and gate is not null order by queue limit 1),
      (select queue from pgqueue.dead_job where queue > v_name order by queue limit 1),
      (select queue from pgqueue.archived_job where queue > v_name and p_archived order by queue limit 1),
      (select queue from pgqueue.policy where queue > v_name order by queue limit 1)
    );
    exit when v_name is null;
    return next v_name;
  end loop;
end $$;
