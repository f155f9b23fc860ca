-- Waits for the claims under way, which may have read their queue's rules before a change. Each
-- holds its process's lock from before that read; this only looks, so it holds up no one.
-- A claim that outlasts its own lock timeout has taken its jobs, and is stuck sending them.
create or replace function pgqueue.await_claims() returns void
language plpgsql as $$
declare
  c_deadline constant timestamptz := clock_timestamp() + interval '6 s';
  v_claims text[];
begin
  loop
    v_claims := array(
      select virtualtransaction from pg_locks
      where locktype = 'advisory' and mode = 'ShareLock' and granted
        and database = (select oid from pg_database where datname = current_database())
        and (classid, objsubid) = (hashtext('pgqueue:process')::oid, 2)
        and (v_claims is null or virtualtransaction = any (v_claims))
    );
    exit when v_claims = '{}' or clock_timestamp() > c_deadline;
    perform pg_sleep(0.005);
  end loop;
end $$;
