-- Large values live in a TOAST table, which does not take this option from its main table.
-- Truncating it takes an exclusive lock, which would stall every statement on such a value.
alter table pgqueue.job set (toast.vacuum_truncate = off);
alter table pgqueue.archived_job set (toast.vacuum_truncate = off);
alter table pgqueue.archive_batch set (toast.vacuum_truncate = off);
alter table pgqueue.claim set (toast.vacuum_truncate = off);
alter table pgqueue.order_hint set (toast.vacuum_truncate = off);
alter table pgqueue.receipt set (toast.vacuum_truncate = off);
alter table pgqueue.schedule set (toast.vacuum_truncate = off);
