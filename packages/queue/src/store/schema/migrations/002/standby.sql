-- The queues for which the process had room when it last renewed its lease.
alter table pgqueue.process add column offered_queues text[];
