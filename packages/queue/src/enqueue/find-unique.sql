-- Returns `p_ids`, except that a job whose unique key is taken gets the id of the job that has the key.
-- It only reads, because an insert would wait for whoever is claiming or finishing that job.
create or replace function pgqueue.find_unique(p_queue text, p_options jsonb, p_ids bigint[])
returns bigint[]
language plpgsql as $$
declare
  -- This spares a look-up for each job where no key outlasts its job.
  v_has_holds boolean := exists (select from pgqueue.key_hold);
begin
  return array(
    select coalesce((
      select j.id from pgqueue.job j
      where starts_with(given.dedupe_key, 'u') and j.dedupe_key = given.dedupe_key
        and j.queue = coalesce(given.queue, p_queue) and j.group_key = coalesce(given.group_key, '')
    ), case when v_has_holds then
      pgqueue.key_holder(coalesce(given.queue, p_queue), coalesce(given.group_key, ''), given.dedupe_key)
    end, p_ids[position])
    from rows from (
      jsonb_to_recordset(p_options) as (queue text, group_key text, dedupe_key text)
    ) with ordinality given (queue, group_key, dedupe_key, position)
  );
end $$;
