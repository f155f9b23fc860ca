-- A turn's number. In each round, lanes that have just got work come before those that have just
-- been served, so a group with one job does not wait for the busy group's next job as well.
create or replace function pgqueue.turn_of(p_round bigint, p_was_served boolean, p_position bigint)
returns bigint
language sql immutable as $$
  select (p_round << 24) + (p_was_served::integer << 23) + p_position
$$;

-- What stands for a queue and a group in lane_newest. Queries give the names too.
create or replace function pgqueue.group_hash_of(p_queue text, p_group text) returns bigint
language sql immutable as $$
  select hashtextextended(p_group, pgqueue.hash_of(p_queue))
$$;
