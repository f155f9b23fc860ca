-- An error's message without what usually differs from job to job: UUIDs, email addresses, and words
-- with four digits in a row. Shorter numbers stay, so that HTTP statuses are told apart.
create or replace function pgqueue.error_pattern(p_message text) returns text
language sql immutable as $$
  select regexp_replace(
    p_message collate "C",
    '[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[\w.+-]+@[\w.-]+|\w*\d{4}\w*', '#', 'g'
  )
$$;
