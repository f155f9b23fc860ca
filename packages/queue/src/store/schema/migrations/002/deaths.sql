-- The queue of each @OnJobDead method, and the queue whose deaths it hears of, or '*' for all.
create table pgqueue.death_listener (
  queue text collate "C" primary key,
  deaths_of text collate "C" not null
);
create index death_listener_source on pgqueue.death_listener (deaths_of);
