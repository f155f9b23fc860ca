-- Adds a million jobs to 8 queues: 750,000 that wait, 100,000 dead and 150,000 archived. Half are in
-- 5,000 groups of uneven size, a tenth have one of 3 tags, and a fifteenth of those that wait are not due.
create temp table made as
select
  nextval('pgqueue.job_id') as id, n, (n / 6000) % 20 as fate,
  (array[
    'email', 'email', 'email', 'resize', 'resize', 'webhook', 'webhook', 'export', 'billing', 'crm', 'search', 'audit'
  ])[1 + (n / 500) % 12] as queue,
  case when (n / 500) % 12 between 3 and 8 then 'tenant-' || (5000 * random() ^ 3)::integer else '' end as tenant,
  case when n % 10 = 0 then array['batch-' || n % 30] end as tags,
  now() - interval '3 hours' + n * interval '1 ms' as at,
  json_build_object('orderId', n, 'to', 'user' || n || '@example.com') as payload
from generate_series(0, 999999) n;

insert into pgqueue.job (id, run_at, created_at, queue_hash, payload_bytes, priority, queue, group_key, gate, payload, tags)
select
  id, case when fate = 14 then at + interval '2 days' else at end, at, pgqueue.hash_of(queue), 60,
  case when n % 50 = 0 then 5 else 0 end, queue, tenant, case when fate = 14 and tenant > '' then 'timer' end, payload, tags
from made where fate < 15;

insert into pgqueue.ended_job (
  id, run_at, created_at, started_at, ended_at, expires_at, attempt, priority, state, queue, group_key, payload, tags, errors
)
select
  id, at, at, at, at, case when fate > 16 then date_trunc('second', at) + interval '3 days' end, 1, 0,
  case when fate < 17 then 'dead' when n % 40 = 1 then 'cancelled' else 'completed' end, queue, tenant, payload, tags,
  case when fate < 17 then jsonb_build_array(jsonb_build_object(
    'attempt', 1, 'at', pgqueue.epoch_ms(at), 'name', 'Error', 'stack', repeat('at handler (/app/src/x.js:1:1) ', 8),
    'message', (array[
      'connect ECONNREFUSED 10.0.0.1:6379', 'Order ' || id || ' is lost', 'Mailbox user' || id || '@example.com is full'
    ])[1 + n % 3]
  )) end
from made where fate >= 15;

insert into pgqueue.archive_batch (expires_at, size, queue, job_ids)
select date_trunc('second', at) + interval '3 days', count(*), queue, array_agg(id) from made where fate > 16 group by 1, 3;

insert into pgqueue.job_tag (tag, job_id) select unnest(tags), id from made;

insert into pgqueue.subscription (pattern, queue) select distinct 'order.paid', queue from made on conflict do nothing;
