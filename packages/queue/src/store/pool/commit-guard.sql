-- For a data layer whose statements we cannot see, Postgres refuses a COMMIT that a callback sends. A
-- cursor WITH HOLD runs its query at the commit, and this one's fails, unless allow_commit has closed it.
-- It gives the transaction's id.
create or replace function pgqueue.guard_commit(p_set_up text) returns text
language plpgsql as $$
begin
  execute p_set_up;
  execute 'declare pgqueue_commit_guard no scroll cursor with hold for select pgqueue.refuse_commit()';
  return pg_current_xact_id();
end $$;

create or replace function pgqueue.refuse_commit() returns void
language plpgsql as $$
begin
  raise invalid_transaction_termination using message = 'The callback sent a COMMIT of its own.';
end $$;

-- False if the transaction with this id has ended.
create or replace function pgqueue.allow_commit(p_id text) returns boolean
language plpgsql as $$
declare
  v_guard refcursor := 'pgqueue_commit_guard';
begin
  if pg_current_xact_id_if_assigned()::text is distinct from p_id then
    return false;
  end if;
  close v_guard;
  return true;
end $$;
