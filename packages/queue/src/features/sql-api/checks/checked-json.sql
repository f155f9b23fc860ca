-- Holds a payload or a result to the default limits of common/src/json.ts.
create or replace function pgqueue.checked_json(p_value json, p_subject text, p_code text) returns json
language plpgsql as $$
declare
  c_max_bytes constant integer := :max_payload_bytes;
  v_text text := p_value;
begin
  if p_value is null then
    perform pgqueue.refuse(p_code, p_subject || ' is SQL NULL. For the JSON null, pass ''null''.');
  elsif octet_length(v_text) > c_max_bytes then
    perform pgqueue.refuse('PAYLOAD_TOO_LARGE', format(
      '%s is larger than the limit of %s bytes. Store the data elsewhere and pass its key.',
      p_subject, c_max_bytes
    ));
  elsif octet_length(v_text) > 2 * :max_json_depth
    and octet_length(v_text) - octet_length(replace(replace(v_text, '[', ''), '{', '')) > :max_json_depth
  then
    -- jsonb refuses some Unicode escapes, so each becomes an escaped newline and four characters.
    if jsonb_path_exists(
      replace(v_text, chr(92) || 'u', chr(92) || 'n')::jsonb,
      'strict $.**{:max_json_depth} ? (@.type() == "object" || @.type() == "array")'
    ) then
      perform pgqueue.refuse(p_code, p_subject || ' is nested deeper than :max_json_depth levels.');
    end if;
  end if;
  return p_value;
end $$;
