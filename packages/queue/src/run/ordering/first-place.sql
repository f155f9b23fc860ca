-- The place of the job at the front of an ordering key's line.
create or replace function pgqueue.first_place(p_line bigint) returns bigint
language plpgsql stable as $$
begin
  return (select line_place from pgqueue.job where line = p_line order by line_place limit 1);
end $$;
