-- How many characters must be added, removed or changed to turn one word into another.
create or replace function pgqueue.edit_distance(p_from text, p_to text) returns integer
language plpgsql immutable as $$
declare
  v_above integer[];
  v_row integer[] := array(select generate_series(0, length(p_to)));
begin
  for i in 1 .. length(p_from) loop
    v_above := v_row;
    v_row[1] := i;
    for j in 1 .. length(p_to) loop
      v_row[j + 1] := least(
        v_row[j] + 1, v_above[j + 1] + 1,
        v_above[j] + (substr(p_from, i, 1) <> substr(p_to, j, 1))::integer
      );
    end loop;
  end loop;
  return v_row[length(p_to) + 1];
end $$;
