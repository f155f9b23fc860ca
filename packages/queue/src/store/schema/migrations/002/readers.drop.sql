-- Whose turn it is among the groups is kept with the lanes, for readers and workers alike.
drop table if exists pgqueue.read_turn;
