-- An error's message without what usually differs from job to job: UUIDs, email addresses, words with
-- a digit (but for names like s3), and ids with a prefix. The numbers that tell causes apart are then
-- added at its end. One expression with a capturing group could do both, but it takes longer.
-- Encoded messages cannot be compared, so they all have one pattern.
create or replace function pgqueue.error_pattern(p_message text) returns text
language plpgsql immutable as $$
declare
  c_varying constant text :=
    '[[:xdigit:]]+(?:-[[:xdigit:]]+){4}|[\w.+-]+@[\w.-]+|\m\d|\w*\d\w+|\w{4,}\d|\w*_\d|\m[a-z]+_[a-z]*[A-Z]\w*[A-Z]\w*';
  -- "Order 404" names no HTTP status.
  c_named_id constant text := '(?:rder|nvoice|ser|ustomer|ccount|tem|[Rr]ow|[Jj]ob| id| ID):? \d+';
  c_telling constant text := '(?x)
    (?:\.\w+ | localhost | ::1 | \]) :\d+\M                                     # a port
    | (?:[Cc]ode | [Ee]rrno | [Ee]rror | ERROR | SQLSTATE) [ :=("]+ \d\w{0,4}\M # a named code
    | \m(?:ORA-\d+ | E\d{4,5} | P[12]0\d\d)\M                                   # a vendor code
    | (?:^ | [ (\[=]) [45]\d\d\M (?![ ]ms)                                      # an HTTP status
  ';
begin
  if pgqueue.is_encoded(p_message) then
    return e'pg-queue:encoded:\x1f';
  end if;
  return regexp_replace(p_message collate "C", c_varying, '#', 'g') || array(
    select telling[1]
    from regexp_matches(regexp_replace(p_message collate "C", c_named_id, '', 'g'), c_telling, 'g') telling
  )::text;
end $$;
