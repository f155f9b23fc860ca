create index order_hint_writer on pgqueue.order_hint (queue, xid) where xid is not null;
