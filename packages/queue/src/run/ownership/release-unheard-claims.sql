-- A claim whose reply was lost has still happened. This hands back the jobs of every claim, up to
-- the process's last ticket, that the process does not know to be open.
create or replace function pgqueue.release_unheard_claims(
  p_process integer, p_last_ticket bigint, p_open_tickets bigint[]
) returns void
language plpgsql :pinned_plans as $$
declare
  v_claim record;
begin
  for v_claim in
    select ticket, job_ids from pgqueue.claim
    where process_id = p_process and ticket <= p_last_ticket and ticket <> all (p_open_tickets)
  loop
    perform pgqueue.record_outcomes(
      p_process, array[v_claim.ticket], '{}', null,
      (select jsonb_object_agg(id, '{}'::jsonb) from unnest(v_claim.job_ids) id),
      array[v_claim.ticket]
    );
  end loop;
end $$;
