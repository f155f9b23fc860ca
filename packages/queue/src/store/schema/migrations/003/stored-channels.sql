-- With this, `pending_from` need not wait for the oldest open transaction: it and the transactions
-- listed here are all that may have a message left in pending_message.
alter table pgqueue.channel_segment add column pending_also xid8[];

alter table pgqueue.pending_message add column held_at timestamptz not null default statement_timestamp();
